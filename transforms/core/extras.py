"""Importing what only an optional extra installs."""

from importlib.util import find_spec

from glioseg.transforms.core.errors import InputError

_MODULES = {
    "scanner": ("SimpleITK", "deepbet", "highdicom", "pydicom"),
    "export": ("wheel",),
}


def has_extra(extra: str) -> bool:
    """Tell whether the packages of `scanner` or `export` are installed, without importing them."""
    return all(find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str, reason: str) -> None:
    """Refuse to go on without an extra; `reason` starts the sentence that says why it is needed."""
    if not has_extra(extra):
        raise InputError(
            f"{reason}, which needs the {extra} extra. In glioseg's source folder, run: "
            f'pip install ".[{extra}]"'
        )
