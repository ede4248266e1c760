"""A folder of masks, with a record for each case so that a killed batch can go on."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from glioseg.pipeline.cases.case import Problem, item_files
from glioseg.pipeline.files import (
    RECORDS,
    file_digest,
    read_json,
    write_bytes,
    write_csv,
    write_record,
)
from glioseg.pipeline.inference.model import Segmentation
from glioseg.pipeline.reports.page import Entry, write_report
from glioseg.pipeline.versions import versions
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import parse_scheme

Item = Mapping[str, Any]

_PICTURES = ("picture", "review")
_VOLUME_COLUMNS = (
    *("case", "wt_ml", "tc_ml", "et_ml", "sequences", "warnings", "doubt"),
    *("tumour_detected", "tumour_slices"),
)


class MaskFolder:
    """Each case's record is written before its mask, to claim the name, and again after it.

    Args:
        recipe: a digest of the weights and of every setting that changes a mask.
    """

    def __init__(self, folder: Path, recipe: str) -> None:
        self.folder, self.recipe = folder, recipe
        self._records = folder / RECORDS

    def mask_path(self, case: str) -> Path:
        return self.folder / f"{case}.nii.gz"

    def _paths(self, case: str) -> dict[str, Path]:
        return {
            "mask": self.mask_path(case),
            "probabilities": self.folder / "probabilities" / f"{case}.nii.gz",
            "picture": self._records / f"{case}.webp",
            "review": self._records / f"{case}.review",
            "seg": self.folder / f"{case}.seg.dcm",
        }

    def _record_path(self, case: str) -> Path:
        return self._records / f"{case}.json"

    def records(self) -> Iterator[dict[str, Any]]:
        return map(read_json, sorted(self._records.glob("*.json")))

    def claim(self, cases: Sequence[str]) -> None:
        """Refuse a folder in which this run would replace, or be mixed with, another's work."""
        names = ("run.json", "volumes.csv", "report.html", "models")
        if not self._records.exists() and (
            taken := [n for n in names if (self.folder / n).exists()]
        ):
            raise InputError(
                f"{self.folder} holds another run's {taken[0]}. Choose another folder."
            )
        asked = set(cases)
        for record in self.records():
            if record["recipe"] != self.recipe and record["case"] not in asked:
                raise InputError(
                    f"{self.folder} holds {record['case']} from another model or other settings, "
                    "which this run would not redo. Choose another folder."
                )
        self._records.mkdir(exist_ok=True)

    def is_done(self, item: Item, content: str, with_picture: bool) -> bool:
        """Tell whether this very result is there. A name that is not ours to take is an error."""
        paths, record_path = self._paths(item["case"]), self._record_path(item["case"])
        if not record_path.exists():
            if taken := [path for path in paths.values() if path.exists()]:
                raise InputError(
                    f"{taken[0]} exists and is not from glioseg. Choose another folder."
                )
            return False
        if not paths["mask"].exists():
            return False
        record = read_json(record_path)
        same_files = set(record["inputs"]) & {str(path) for path in item_files(item)}
        if record["case"] != item["case"] or not (same_files or record["content"] == content):
            raise InputError(
                f"{paths['mask']} is the mask of other scans ({record['inputs'][0]}). Choose "
                "another folder, or delete that mask."
            )
        if "files" not in record:
            return False
        if file_digest(paths["mask"]) != record["mask_sha256"]:
            raise InputError(f"{paths['mask']} has been edited. Move it away to have it redone.")
        wanted = [*record["files"], *["picture"] * with_picture]
        unchanged = (record["content"], record["recipe"]) == (content, self.recipe)
        return unchanged and all(paths[kind].exists() for kind in wanted)

    def save(
        self, item: Item, content: str, result: Segmentation, files: Mapping[str, bytes]
    ) -> None:
        case, paths = item["case"], self._paths(item["case"])
        inputs = [str(path) for path in item_files(item)]
        record = {"case": case, "inputs": inputs, "content": content, "recipe": self.recipe}
        write_record(self._record_path(case), record)
        for kind, path in paths.items():
            if data := files.get(kind):
                write_bytes(path, data)
            else:
                path.unlink(missing_ok=True)
        outcome = {
            "files": [kind for kind in files if kind not in _PICTURES],
            "mask_sha256": file_digest(paths["mask"]),
            "label_scheme": str(result.scheme),
            "volumes_ml": result.volumes_ml,
            "tumour_detected": result.tumour_detected,
            "tumour_slices": _spans(result.tumour_slices) if result.volumes_ml else "",
            "sequences": result.sequences,
            "warnings": result.warnings,
            "notes": result.notes,
            "doubt": None if result.doubt is None else round(result.doubt, 4),
        }
        write_record(self._record_path(case), record | outcome)

    def summarise(
        self,
        model: Mapping[str, Any],
        settings: Mapping[str, Any],
        failures: Sequence[Problem],
        report: bool,
    ) -> None:
        """Write volumes.csv, run.json and the report for every finished case in the folder."""
        failed = {problem.case for problem in failures}
        records = [
            record
            for record in self.records()
            if "files" in record
            and record["case"] not in failed
            and self.mask_path(record["case"]).exists()
        ]
        rows = [_row(record) for record in records]
        write_csv(self.folder / "volumes.csv", rows, _VOLUME_COLUMNS)
        schemes = {record["case"]: record["label_scheme"] for record in records}
        run = {
            "kind": "segmentation",
            "versions": versions(),
            "settings": settings,
            "label_legend": {
                name: parse_scheme(name).legend for name in sorted(set(schemes.values()))
            },
            "failures": [problem._asdict() for problem in failures],
            "cases": schemes,
            "model": model,
        }
        write_record(self.folder / "run.json", run)
        if not report:
            (self.folder / "report.html").unlink(missing_ok=True)  # it would be out of date
            return
        records.sort(key=lambda record: -(record["doubt"] or 0))
        entries = [self._entry(record) for record in records]
        notes = [f"Segmented by {model['bundle']}. The most doubtful cases come first."]
        write_report(self.folder / "report.html", "Segmentation", notes, entries, failures)

    def _entry(self, record: Mapping[str, Any]) -> Entry:
        figures = {f"{region} mL": value for region, value in record["volumes_ml"].items()}
        figures |= {} if record["doubt"] is None else {"Doubt": record["doubt"]}
        paths = self._paths(record["case"])
        pictures = [paths[kind] for kind in _PICTURES if paths[kind].exists()]
        spans = record["tumour_slices"]
        return Entry(
            record["case"],
            figures,
            record["sequences"],
            record["warnings"],
            pictures,
            [f"Tumour on axial slices {spans}."] * bool(spans) + record["notes"],
        )


def _spans(slices: Sequence[int]) -> str:
    """Write runs as `40 to 72; 90`, because a spreadsheet would read 3-12 as a date."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(slices), lambda p: p[1] - p[0]))
    return "; ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _row(record: Mapping[str, Any]) -> dict[str, Any]:
    volumes = {f"{region.lower()}_ml": value for region, value in record["volumes_ml"].items()}
    return {
        **record,
        **volumes,
        **{key: " ".join(record[key]) for key in ("sequences", "warnings")},
    }
