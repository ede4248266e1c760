"""Label tables, by which ITK-SNAP and 3D Slicer name and colour a mask's values."""

import re
from pathlib import Path

from glioseg.pipeline.files import write_bytes
from glioseg.transforms.core.labels import LabelScheme

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = {
    "oedema": "86 180 233",
    "necrosis": "240 228 66",
    "enhancing": "213 94 0",
    "cavity": "0 158 115",
    "cyst": "0 114 178",
}
_OTHER_COLOUR = "204 121 167"


def write_label_tables(folder: Path, scheme: LabelScheme) -> None:
    """Write both viewers' tables for a scheme. One that is there may be recoloured: it stays."""
    tissues = [
        (value, tissue, _COLOURS.get(tissue, _OTHER_COLOUR))
        for value, tissue in sorted(scheme.values.items())
    ]
    name = re.sub(r"\W", "_", str(scheme))
    tables = {
        f"itksnap_labels_{name}.txt": [
            "# ITK-SNAP Label Description File",
            "# value, red, green, blue, opacity, visible, visible in 3D, name",
            '0 0 0 0 0 0 0 "Clear Label"',
            *(f'{value} {colour} 1 1 1 "{tissue}"' for value, tissue, colour in tissues),
        ],
        f"slicer_labels_{name}.ctbl": [
            "# Color table file for 3D Slicer",
            "# value, name, red, green, blue, opacity",
            "0 background 0 0 0 0",
            *(f"{value} {tissue} {colour} 255" for value, tissue, colour in tissues),
        ],
    }
    for file, lines in tables.items():
        if not (folder / file).exists():
            write_bytes(folder / file, "".join(f"{line}\n" for line in lines).encode())
