"""The versions that a result came from."""

import platform
from importlib.metadata import version

from glioseg import __version__


def versions() -> dict[str, str]:
    """Return those of glioseg, Python and the main libraries, without importing any."""
    libraries = {name: version(name) for name in ("monai", "torch", "nibabel", "numpy", "scipy")}
    return {"glioseg": __version__, "python": platform.python_version(), **libraries}
