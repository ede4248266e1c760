"""Copy the entries that all bundles share, which are written once here, into each one's configs.

A bundle's config must be whole, since MONAI can include another file only by a path from the
working directory. After changing a file in this folder, run `python bundles/shared/spread.py`.
Entries that these files lack are each bundle's own, and are edited in its config.
"""

import json
from pathlib import Path
from typing import Any

SHARED = Path(__file__).parent
_PARTLY_SHARED = ("cohort", "train", "validate")
_WIDTH = 100


def whole_configs() -> dict[Path, dict[str, Any]]:
    """Return what each bundle's configs should hold: their own entries, and the shared ones."""
    configs = {}
    for source in SHARED.glob("*.json"):
        shared = json.loads(source.read_text())
        for path in SHARED.parent.glob(f"*/configs/{source.name}"):
            own = json.loads(path.read_text())
            merged = {id_: own[id_] | shared[id_] for id_ in _PARTLY_SHARED if id_ in shared}
            configs[path] = own | shared | merged
    return configs


def formatted(value: Any, indent: int = 0, taken: int = 0) -> str:
    """Write JSON in which a component's short arguments share lines."""
    if len(flat := json.dumps(value)) + taken < _WIDTH or not isinstance(value, dict | list):
        return flat
    is_dict, margin = isinstance(value, dict), " " * (indent + 2)
    lines: list[str] = []
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        name = f'"{key}": ' if is_dict else ""
        text = name + formatted(part, indent + 2, len(margin + name))
        may_share = is_dict and "_target_" in value and lines and "\n" not in lines[-1] + text
        if may_share and len(f"{margin}{lines[-1]}, {text},") <= _WIDTH:
            lines[-1] += f", {text}"
        else:
            lines.append(text)
    opening, closing = "{}" if is_dict else "[]"
    return f"{opening}\n{margin}" + f",\n{margin}".join(lines) + f"\n{margin[2:]}{closing}"


if __name__ == "__main__":
    for path, config in whole_configs().items():
        path.write_text(formatted(config, taken=_WIDTH) + "\n")
