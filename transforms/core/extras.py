"""Importing what only an optional extra installs."""

from importlib.util import find_spec

from glioseg.transforms.core.errors import InputError

_MODULES = {
    "scanner": ("SimpleITK", "deepbet", "highdicom", "pydicom"),
    "export": ("wheel",),
}


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str, reason: str) -> None:
    if not has_extra(extra):
        raise InputError(
            f"{reason}, which needs the {extra} extra. In glioseg's source folder, run: "
            f'pip install ".[{extra}]"'
        )
