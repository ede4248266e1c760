"""Who a case belongs to, across visits and across the editions of BraTS."""

import re
import unicodedata
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from glioseg.pipeline.files import read_json

_VISIT = re.compile(r"(BraTS-[A-Z]+-\d{5})-\d{3}|(sub-[^_]+)_ses-.+", re.IGNORECASE)


@cache
def brats_2020() -> dict[str, Any]:
    """Return the packaged data_manifest.json."""
    return read_json(Path(str(files("glioseg") / "data_manifest.json")))


@cache
def _ids_by_alias() -> dict[str, str]:
    patients = brats_2020()["patients"]
    return {
        name.lower(): id_ for id_, facts in patients.items() for name in (id_, *facts["aliases"])
    }


def patient_of(name: str) -> str:
    """Return a BraTS 2020 patient's id in that edition, or else the name without its visit."""
    name = unicodedata.normalize("NFC", name)  # macOS spells accents in file names otherwise
    if visit := _VISIT.fullmatch(name):
        name = visit[1] or visit[2]
    return _ids_by_alias().get(name.lower(), name)


def known_grade(patient: str) -> str | None:
    return brats_2020()["patients"].get(patient, {}).get("grade")
