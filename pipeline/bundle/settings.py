"""The types of the settings at the top of the configs, and checking what users set them to."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from glioseg.transforms.core.errors import InputError, suggestion
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.sequences import parse_sequence, parse_series


def absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(Path(path).expanduser())


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("expected a path. Write one that looks like a number or list as ./NAME")
    # MONAI would evaluate text that starts with $, @ or %.
    return absolute(value) if str(value).startswith(tuple("$@%~")) else os.fspath(value)


def _listed(value: Any) -> Any:
    return value.strip("[]").split(",") if isinstance(value, str) else value


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):  # what an option without its value arrives as
        raise ValueError("expected a number")
    return value


def _distinct(names: list[str]) -> list[str]:
    if not names or len(set(names)) < len(names):
        raise ValueError("expected one or more sequences, each once")
    return names


def _series(text: str) -> str:
    return ",".join(map("=".join, parse_series(text).items()))


_NUMBER, _LIST = BeforeValidator(_not_a_flag), BeforeValidator(_listed)
_Path = Annotated[str, BeforeValidator(_path)]
_Whole = Annotated[int, Field(ge=0), _NUMBER]
_Count = Annotated[int, Field(gt=0), _NUMBER]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
_Side = Annotated[int, Field(ge=32, multiple_of=16), _NUMBER]

TYPES: dict[str, Any] = {
    "bundle_root": _Path,
    "dataset_dir": _Path | None,
    "output_dir": _Path,
    "cache_dir": _Path | None,
    "init_from": _Path | None,
    "ensemble": Annotated[list[_Path], _LIST],
    "labels": Annotated[str, AfterValidator(lambda text: str(parse_scheme(text)))] | None,
    "sequences": Annotated[
        list[Annotated[str, AfterValidator(parse_sequence)]], _LIST, AfterValidator(_distinct)
    ],
    "features": Annotated[list[_Count], Field(min_length=6, max_length=6), _LIST],
    "dropout": Annotated[float, Field(ge=0, lt=1), _NUMBER],
    "image_size": _Side,
    "patch_size": _Side,
    "epochs": _Whole,
    "minutes": _Positive | None,
    "steps_per_epoch": _Count,
    "val_interval": _Count,
    "batch_size": _Count,
    "learning_rate": _Positive,
    "loss_name": Literal["binary", "categorical", "dice"],
    "optimizer_name": Literal["adam", "nadam", "adamax", "sgd"],
    "slices_per_case": _Count,
    "val_slice_step": _Count,
    "seed": _Whole,
    "split_seed": _Whole,
    "keep": Literal["best", "last"],
    "side": Literal["held_out", "training", "validation", "test", "all"],
    "precision": Literal["auto", "float32", "bfloat16", "float16"],
    "planes": Annotated[list[Literal["axial", "coronal", "sagittal"]], Field(min_length=1), _LIST],
    "slice_step": _Count,
    "scout_step": _Count,
    "skull": Literal["auto", "on", "stripped"],
    "align": Literal["auto", "always", "never"],
    "series": Annotated[str, AfterValidator(_series)] | None,
    "skip_unlabelled": bool,
    "sync_batch_norm": bool,
    "save_probabilities": bool,
    "report": bool,
}


def typed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings in their proper types, or refuse all the ill-typed ones at once."""
    result, problems = {}, []
    for name, value in values.items():
        try:
            result[name] = TypeAdapter(TYPES[name]).validate_python(value)
        except ValidationError as error:
            finding = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
            problems.append(f"The setting {name} can't be {value!r}: {finding}.")
    if problems:
        raise InputError("\n".join(problems))
    return result


def require_known(names: Collection[str], known: Collection[str]) -> None:
    offered = [name for name in known if name in TYPES or name == "device"]
    unknown = [name for name in names if name not in known]
    if unknown:
        lines = (
            f"There is no setting {name!r} here. {suggestion(name, offered)}" for name in unknown
        )
        raise InputError("\n".join(lines))
