"""Which runs each study is made of."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.bundle.settings import typed
from glioseg.pipeline.cases.case import some
from glioseg.pipeline.cases.manifest import datalist
from glioseg.pipeline.cases.patients import patient_key
from glioseg.pipeline.cases.splits import fold_cases
from glioseg.pipeline.files import digest, write_record
from glioseg.pipeline.progress import log
from glioseg.transforms.core.errors import InputError

SettingValues = Mapping[str, Sequence[Any]]

BASELINE = "baseline"
SEQUENCES_GRID = {"sequences": ["flair", "t1", "t1ce", "t2"]}
_MAX_VARIANTS = 1000
_NOT_RECIPE = {"seed", "bundle_root", "dataset_dir", "output_dir"}


@dataclass(frozen=True)
class Variant:
    """One row of a study's table, which is trained once for each seed.

    Attributes:
        setting, value: what it varies, as the table shows it.
        changes: its overrides of the study's common settings.
    """

    setting: str
    value: str
    changes: Mapping[str, Any]

    def run_name(self, seed: int) -> str:
        """Return a folder name that says what is varied, in characters safe on any system."""
        words = f"{self.setting}-{self.value}" if self.changes else BASELINE
        safe = re.sub(r"[^a-z0-9_.,+-]", "_", words)[:80]
        return f"{safe if safe == words else f'{safe}-{digest(words)[:8]}'}_seed-{seed}"


def ablation_grid(base: Config) -> SettingValues:
    """Return what paper 1 varies, as far as the bundle has it. Its epochs are 50, 100 and 150."""
    grid: dict[str, list[Any]] = {
        "batch_size": [16, 32, 64, 128],
        "loss_name": ["binary", "categorical"],
        "optimizer_name": ["adam", "nadam", "adamax", "sgd"],
        "learning_rate": [0.01, 0.001, 0.0001],
        "dropout": [0, 0.2, 0.5, 0.8],
    }
    length = "minutes" if base["minutes"] else "epochs"
    grid[length] = [base[length] * times for times in (1, 2, 3)]
    return {name: values for name, values in grid.items() if name in base.raw}


def grid_variants(
    grid: SettingValues, base: Config | None = None, cross: bool = False
) -> list[Variant]:
    """Vary one setting at a time, or with `cross` all at once.

    With a `base`, its own values make one run, the baseline, however many settings list them.
    """
    values = {name: _checked(name, listed) for name, listed in grid.items()}
    if cross:
        _require_few(math.prod(map(len, values.values())))
        changes = [dict(zip(values, each, strict=True)) for each in product(*values.values())]
    else:
        changes = [{name: value} for name, listed in values.items() for value in listed]
        if base:
            changes = [{}, *(c for c in changes if any(base.raw.get(k) != c[k] for k in c))]
        _require_few(len(changes))
    return [
        Variant("+".join(each) or BASELINE, "+".join(map(_text, each.values())), each)
        for each in changes
    ]


def fold_variants(base: Config, folds: int, folder: Path) -> list[Variant]:
    """Write a datalist for each fold, from all the labelled cases, and keep its last weights.

    Patients who can't judge a model, as those that a starting model knows, train in every fold.
    """
    cohort = base["cohort"]
    cases = [case for side in cohort.sides.values() for case in side]
    known = [case for case in cases if patient_key(case.patient) in cohort.never_held_out]
    if known:
        log.warning(
            "No fold holds out %s: the starting model was trained on them, or made their masks.",
            some([case.id for case in known]),
        )
    fresh = [case for case in cases if case not in known]
    # The datalists name each case's mask, wherever it came from.
    changes: dict[str, Any] = {"keep": "last", "masks": None, "tumour_free": [], "labels": None}
    variants = []
    for number, sides in enumerate(fold_cases(fresh, folds, base["split_seed"]), 1):
        value = f"{number}of{folds}"
        path = folder / f"{value}.json"
        write_record(path, datalist(sides | {"training": sides["training"] + known}))
        variants.append(Variant("fold", value, changes | {"dataset_dir": path}))
    return variants


def _checked(name: str, listed: Sequence[Any]) -> list[Any]:
    if name in _NOT_RECIPE:
        raise InputError(f"A grid can't vary {name}. For several seeds, use --seeds.")
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"The grid gives {name} as {listed!r}. Give a list of values.")
    values = [typed({name: value})[name] for value in listed]
    return list({_text(value): value for value in values}.values())


def _require_few(count: int) -> None:
    if count > _MAX_VARIANTS:
        raise InputError(f"The grid has over {_MAX_VARIANTS} combinations. Give fewer values.")


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value)
