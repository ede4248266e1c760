"""The type of each setting at the top of the configs, other than the paths."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import parse_scheme
from glioseg.transforms.core.sequences import parse_sequence, parse_series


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
_Whole = Annotated[int, Field(ge=0), _NUMBER]
_Count = Annotated[int, Field(gt=0), _NUMBER]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
_Side = Annotated[int, Field(ge=32, multiple_of=16), _NUMBER]

TYPES: dict[str, Any] = {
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
    "overrule": Annotated[list[str], _LIST],
    "dense": bool,
    "skip_unlabelled": bool,
    "sync_batch_norm": bool,
    "save_probabilities": bool,
    "save_scans": bool,
    "report": bool,
    "use_unedited": bool,
}


def validated(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values with each setting in its type, or refuse all the ill-typed at once."""
    result, problems = dict(values), []
    for name, value in values.items():
        if name not in TYPES:
            continue
        try:
            result[name] = TypeAdapter(TYPES[name]).validate_python(value)
        except ValidationError as error:
            finding = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
            problems.append(f"The setting {name} can't be {value!r}: {finding}.")
    if problems:
        raise InputError("\n".join(problems))
    return result
