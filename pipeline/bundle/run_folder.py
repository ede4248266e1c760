"""Making a run's folder a complete bundle, with the settings and the cases that it really used."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from glioseg.pipeline.bundle.config import MONAI_IDS, Config, read_files
from glioseg.pipeline.bundle.model_ids import model_entries
from glioseg.pipeline.bundle.references import (
    SECTIONS,
    entries,
    entry_of,
    look_up,
    overridden,
    reachable,
)
from glioseg.pipeline.bundle.upgrade import is_outdated
from glioseg.pipeline.cases.case import Case, item_digest
from glioseg.pipeline.cases.manifest import datalist
from glioseg.pipeline.cases.patients import patient_key, patient_keys
from glioseg.pipeline.files import (
    SHIPPED,
    digest,
    file_digest,
    read_json,
    write_bytes,
    write_json,
    write_record,
)
from glioseg.pipeline.model_folders import SPLIT, WEIGHTS, read_provenance
from glioseg.pipeline.threads import prefetch
from glioseg.pipeline.training.cohort import items_of
from glioseg.pipeline.versions import versions
from glioseg.transforms.core.errors import InputError

RUN_FILES = (
    *("configs", "docs", "LICENSE", "history.csv"),
    *("split.json", "checkpoint.pt", "run.json", "models/*"),
)
# Where and how a run computes, as opposed to what. They may change when it resumes, and are
# saved at their defaults, so that a run's configs carry nothing over to other data or machines.
CIRCUMSTANCES = (
    *("bundle_root", "dataset_dir", "output_dir", "cache_dir", "init_from", "run_name"),
    *("labels", "masks", "use_unedited", "tumour_free", "skip_unlabelled"),
    *("device", "precision", "skull", "align", "overrule"),
)
_OWN_SPLIT = "$@bundle_root + '/split.json'"
_DATA_IDS = ("train::dataset::data", "validate::dataset::data")
_CARD = """# A model trained with glioseg

It follows the recipe of `{bundle}`. `configs/train.json` has its settings, `split.json` its
cases, `models/provenance.json` the patients that it was trained and chosen on, and `history.csv`
its validation scores by epoch.

    glioseg segment DATA -o OUT --model THIS_FOLDER

This is research software, not a medical device.
"""
_DATA_LICENSE = """These weights are subject to the terms of their training data, and of any
weights that they started from. State those terms here before sharing them.
"""


def stored_recipe(config: Config) -> dict[str, Any]:
    """Return the training config as a run keeps it: without its data and circumstances."""
    own_data = (id_ for id_ in _DATA_IDS if _lists_cases(look_up(config.raw, id_), config.raw))
    reset = (id_ for id_ in (*CIRCUMSTANCES, *own_data) if id_ in config)
    defaults = {id_: look_up(config.shipped, id_) for id_ in reset}
    raw = overridden(config.raw, defaults | {"dataset_dir": _OWN_SPLIT})
    recipe = _without_idle_ids(raw, config.shipped)
    for id_, value in entries(recipe).items():
        try:
            json.dumps(value, default=os.fspath)
        except TypeError:
            raise InputError(
                f"{id_} holds a Python object, which the run's configs can't record. Give it as "
                'a dictionary with a "_target_".'
            ) from None
    return json.loads(json.dumps(recipe, default=os.fspath))


def _without_idle_ids(raw: Mapping[str, Any], shipped: Mapping[str, Any]) -> dict[str, Any]:
    """Drop a user's own ids that nothing refers to any more: they would be taken for mistakes."""
    needed = set(map(entry_of, reachable(raw, [*entries(shipped), *MONAI_IDS])))
    kept = {id_: value for id_, value in entries(raw).items() if id_ in needed}
    return overridden({id_: {} for id_ in raw if id_ in (*kept, *SECTIONS)}, kept)


def _lists_cases(data: Any, raw: Mapping[str, Any]) -> bool:
    """Tell a user's own items from a dataset that is wrapped in another."""
    target = look_up(raw, data[1:]) if isinstance(data, str) else data
    return data is not None and not str(look_up(target, "_target_")).endswith("Dataset")


def data_fingerprint(config: Config) -> dict[str, str]:
    """Return a digest of the cases, and of any weights that the run starts from."""
    parts = {}
    for section in ("train", "validate"):
        futures = prefetch(item_digest, items_of(config[f"{section}::dataset"]))
        parts[f"the cases to {section} on"] = digest([future.result() for future in futures])[:16]
    if start := config["init_from"]:
        parts["the starting weights"] = file_digest(Path(start) / WEIGHTS)[:16]
    return parts


def recipe_fingerprint(recipe: Mapping[str, Any]) -> dict[str, str]:
    """Return a digest of each entry that decides the weights."""
    return {i: digest(value)[:16] for i, value in entries(recipe).items() if i not in CIRCUMSTANCES}


def new_provenance(config: Config, sides: Mapping[str, Sequence[Case]]) -> dict[str, Any]:
    """Return the record of whom a run trains and is chosen on, with those of its starting model."""
    start = read_provenance(config["init_from"]) if config["init_from"] else {}
    trained_on, chosen_on = (
        {case.patient for case in sides[side]} | set(start.get(use, ()))
        for use, side in (("trained_on", "training"), ("chosen_on", "validation"))
    )
    seen = patient_keys(trained_on)
    return {
        "bundle": config.bundle,
        "sequences": config["sequences"],
        "trained_on": sorted(trained_on),
        "chosen_on": sorted(name for name in chosen_on if patient_key(name) not in seen),
        "versions": versions(),
    }


def inference_entries(config: Config, training: Mapping[str, Any]) -> dict[str, Any]:
    """Return the inference config of the recipe's bundle, for the model of this training config."""
    own = Config(read_files(_source(config), "inference"))
    return _without_idle_ids(own.raw | model_entries(training), own.shipped)


def write_bundle(
    config: Config, recipe: Mapping[str, Any], sides: Mapping[str, Sequence[Case]], folder: Path
) -> None:
    """Write everything of a bundle but its weights and their provenance."""
    source, shipped = _source(config), SHIPPED / config.bundle
    write_json(folder / "configs/train.json", recipe)
    write_json(folder / "configs/inference.json", inference_entries(config, recipe))
    write_json(folder / "configs/metadata.json", _metadata(config))
    overlays = shipped if is_outdated(read_files(source, "inference")) else source
    for name in ("evaluate.json", "multi_gpu_train.json", "logging.conf"):
        write_bytes(folder / "configs" / name, (overlays / "configs" / name).read_bytes())
    texts = {
        "LICENSE": (shipped / "LICENSE").read_bytes(),
        "docs/README.md": _CARD.format(bundle=config.bundle).encode(),
        "docs/data_license.txt": _DATA_LICENSE.encode(),
    }
    for name, text in texts.items():
        if not (folder / name).exists():  # its owner may have filled it in before the run resumed
            write_bytes(folder / name, text)
    write_record(folder / SPLIT, datalist(sides))


def _source(config: Config) -> Path:
    root = Path(config["bundle_root"])
    return root if (root / "configs/inference.json").exists() else SHIPPED / config.bundle


def _metadata(config: Config) -> dict[str, Any]:
    metadata = read_json(SHIPPED / config.bundle / "configs/metadata.json")
    ports = metadata["network_data_format"]
    image = ports["inputs"]["image"]
    if look_up(config.raw, "network_def::spatial_dims") == 3:
        image["slices_per_sequence"] = 1
        for port in (image, ports["outputs"]["pred"]):
            port["spatial_shape"] = port["spatial_shape"][:1] * 3
    channels = [name for name in config["sequences"] for _ in range(image["slices_per_sequence"])]
    image |= {"num_channels": len(channels), "channel_def": dict(enumerate(channels))}
    own = {"data_source": "The cases in split.json", "version": "0.1.0"}
    own |= {"description": f"A model trained with glioseg, from the recipe of {config.bundle}"}
    metadata.pop("eval_metrics", None)
    return metadata | own | {"changelog": {"0.1.0": "Trained with glioseg"}}
