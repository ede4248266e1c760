"""Who a case belongs to, across visits, data sets and the editions of BraTS."""

import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.published import published_visit
from glioseg.pipeline.cases.visits import split_visit
from glioseg.pipeline.files import read_json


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


def patient_of(name: str, declared: bool = False) -> str:
    """Return a BraTS 2020 patient's id in that edition, or else the name without its visit.

    A name that was `declared` to be the patient's loses only the visit of a published id.
    """
    name = unicodedata.normalize("NFC", name)  # macOS spells accents in file names otherwise
    name, _ = (published_visit(name) or (name, "")) if declared else split_visit(name)
    return _ids_by_alias().get(name.lower(), name)


@lru_cache(2**16)
def patient_key(name: str) -> str:
    """Return what two ids of patients or cases share if they are known to be one patient's."""
    return patient_of(name).casefold()


def patient_keys(names: Iterable[str]) -> set[str]:
    """Return `patient_key` of each name, as of the patients that a model was trained on."""
    return {patient_key(name) for name in names}


def known_grade(patient: str) -> str | None:
    """Return HGG or LGG for a patient of BraTS 2020."""
    return brats_2020()["patients"].get(patient, {}).get("grade")
