"""Making sure that what a user sets in a training config has an effect."""

from collections.abc import Sequence

from glioseg.pipeline.bundle.config import MONAI_IDS, Config
from glioseg.pipeline.bundle.references import entries, entry_of, is_code, look_up, origin
from glioseg.pipeline.cases.case import Case, some
from glioseg.pipeline.progress import log
from glioseg.transforms.core.errors import InputError

_ENGINES = ("train::trainer", "validate::evaluator")
_LOADERS = {
    "train": "train::trainer::train_data_loader",
    "validate": "validate::evaluator::val_data_loader",
}
# What the job reads itself, whatever the engines refer to.
_READ_BY_THE_JOB = (
    *("run", "bundle_root", "output_dir", "device", "seed", "epochs", "minutes", "keep"),
    *("init_from", "fine_tuning", "cohort", "network_def", "validate::metrics", *MONAI_IDS),
)
_RECIPE = ("augmentation", "schedule")  # to lose these unawares would change a run most


def require_effects(config: Config) -> None:
    """Refuse a given component that nothing uses, and warn of such a setting."""
    for section, loader in _LOADERS.items():
        if f"{section}::dataset" not in config.definitions([loader]):
            raise InputError(
                f"{loader} must draw from @{section}::dataset, by which a run knows its "
                f"cases and their preprocessing. Override {section}::dataset itself."
            )
    for id_ in ("train::key_metric", "validate::key_metric"):
        if isinstance(name := look_up(config.raw, id_), str) and not is_code(name):
            raise InputError(
                f'{id_} must be a dictionary of metrics by name, such as {{"{name}": '
                '"@validate::metrics"}.'
            )
    used = set(map(entry_of, config.definitions([*_ENGINES, *_READ_BY_THE_JOB])))
    given = set(map(entry_of, config.given))
    idle = {
        id_: value
        for id_, value in entries(config.raw).items()
        if id_ not in used and value and id_ in (*given, *_RECIPE)
    }
    parts = [id_ for id_, value in idle.items() if id_ in given and _has_component(value)]
    if parts:
        raise InputError(
            f"{', '.join(parts)} would have no effect: neither {' nor '.join(_ENGINES)} "
            f"refers to it. Refer to it as @{parts[0]}, or leave it out."
        )
    for id_ in idle:
        log.warning("%s has no effect, since nothing in this config refers to it.", id_)


def require_fair_key_metric(config: Config, validation: Sequence[Case]) -> None:
    """Refuse another's key metric where it would score regions that a mask does not give."""
    binary = [case.id for case in validation if case.scheme and "ET" not in case.scheme.regions]
    key_metric = look_up(config.raw, origin(config.raw, "validate::evaluator::key_val_metric"))
    if binary and _has_component(key_metric):
        raise InputError(
            f"validate::key_metric would score the core and enhancing tumour of {some(binary)}, "
            "whose masks don't give them. Use one of @validate::metrics, which leaves those out."
        )


def _has_component(value: object) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return bool(look_up(value, "_target_")) or any(map(_has_component, parts))
