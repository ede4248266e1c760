"""What is known of each case in a folder of masks, as `.cases/<case>.json` stores it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.patients import patient_key
from glioseg.pipeline.cases.visits import split_visit
from glioseg.pipeline.files import RECORDS, require_known_format, write_record

# Release 0.1.0 listed the kinds of file that it wrote, and hashed only the mask.
_EARLY_NAMES = {
    "mask": "{}.nii.gz",
    "probabilities": "probabilities/{}.nii.gz",
    "seg": "{}.seg.dcm",
}


@dataclass(frozen=True)
class CaseRecord:
    """One case: where its mask came from, and what was measured in it.

    Attributes:
        item: the case as the loader takes it, which says where its scans are.
        content: a digest of those scans.
        recipe: a digest of the weights, and of every setting that changes a mask.
        version: that of the glioseg which segmented it; empty for another tool's mask.
        truth: the data set's own mask of the case, if it had one when it was segmented.
        written: the SHA-256 of each file that was written for it, by its path in the folder.
        replaced: the same, from earlier runs. Such a file is still there after a kill, or if the
            latest run did not ask for it.
        template: a digest of the template that its scans were saved in, if any.
        drawn: the SHA-256 of the mask, the model's or a corrected one, that those files show.
        covers: `volume`, or `slice` for a mask that is one slice thick and has no volumes.
        stamp: identifies the voxels of the model's own mask.
        reference: the sequence in whose space the mask lies.
        brain: as `Brain` holds it; None without scans.
        measures: as `measure_mask` returns them.
        measured: the SHA-256 of the file that was measured.
        edited: whether that file differs from the model's mask; None for another tool's.
        comparison: which lesions are new or gone since the visit before; empty for a first visit.
    """

    case: str
    item: dict[str, Any]
    label_scheme: str
    content: str = ""
    recipe: str = ""
    version: str = ""
    truth: str = ""
    written: dict[str, str] = field(default_factory=dict)
    replaced: dict[str, str] = field(default_factory=dict)
    template: str = ""
    drawn: str = ""
    covers: str = "volume"
    stamp: str = ""
    sequences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubt: float | None = None
    region_doubt: dict[str, float] = field(default_factory=dict)
    dropped: list[dict[str, Any]] | None = None
    reference: str = ""
    brain: dict[str, Any] | None = None
    measures: dict[str, Any] = field(default_factory=dict)
    measured: str = ""
    edited: bool | None = None
    comparison: dict[str, Any] = field(default_factory=dict)

    @property
    def patient(self) -> str:
        """Return the patient as the user names them, not by an alias in another data set."""
        own = split_visit(self.case)[0]
        known = self.item.get("patient", own)
        return own if patient_key(own) == patient_key(known) else known

    @property
    def visit(self) -> str:
        """Return the visit's name, which is empty if it has none."""
        return self.item.get("visit") or split_visit(self.case)[1]

    def write(self, folder: Path) -> None:
        """Store the record in a folder of masks."""
        write_record(record_path(folder, self.case), asdict(self))


def scans_item(item: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a loader's item that says whose scans they are, and where."""
    keys = ("case", "patient", "visit", "image", "sequences", "dicom")
    return {key: item[key] for key in keys if key in item}


def mask_name(case: str) -> str:
    """Return the name of the mask that `segment` writes for a case."""
    return f"{case}.nii.gz"


def record_path(folder: Path, case: str) -> Path:
    """Return where a folder of masks keeps a case's record."""
    return folder / RECORDS / f"{case}.json"


def read_records(folder: Path) -> tuple[dict[str, CaseRecord], list[Path]]:
    """Return a folder's records by case, and the record files that are damaged."""
    records, damaged = {}, []
    for path in sorted((folder / RECORDS).glob("[!.]*.json")):
        record = read_record(path)
        if record and record.case.casefold() == path.stem.casefold():  # and so no stray copy
            records[record.case] = record
        else:
            damaged.append(path)
    return records, damaged


def read_record(path: Path) -> CaseRecord | None:
    """Return None for a file that is absent or damaged. One of a later format is an InputError."""
    try:
        stored = dict(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return None
    require_known_format(stored, path)
    try:
        stored = _upgraded(stored) if stored.get("format_version") == 1 else stored
        return CaseRecord(**{each.name: stored[each.name] for each in fields(CaseRecord)})
    except KeyError, TypeError:
        return None


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Give a record of release 0.1.0 today's fields. Its mask is measured when next needed."""
    case = stored["case"]
    written = {_EARLY_NAMES[kind].format(case): "" for kind in stored.get("files", ())}
    if written:
        written[mask_name(case)] = stored["mask_sha256"]
    item = {"case": case, "image": stored["inputs"]}
    covers = "volume" if stored.get("volumes_ml") else "slice"
    drawn = stored.get("mask_sha256", "")
    record = CaseRecord(
        case, item, "", version="0.1.0", written=written, drawn=drawn, covers=covers
    )
    return asdict(record) | stored
