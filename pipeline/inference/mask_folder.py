"""A folder of masks, in which a batch can go on and no one's work is lost."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from glioseg import __version__
from glioseg.pipeline.cases.case import CaseList, Problem, item_files
from glioseg.pipeline.files import RECORDS, claimed, file_digest, write_bytes
from glioseg.pipeline.inference.case_files import Wanted, drawing_paths, probabilities_name
from glioseg.pipeline.inference.case_products import Products, corrected_products, own_products
from glioseg.pipeline.inference.folder_summary import summarise_folder
from glioseg.pipeline.inference.result import Item, Segmentation
from glioseg.pipeline.measuring.masks import FoundMask, FoundMasks
from glioseg.pipeline.measuring.records import (
    CaseRecord,
    mask_name,
    read_record,
    read_records,
    record_path,
    scans_item,
)
from glioseg.pipeline.measuring.results import RESULTS
from glioseg.pipeline.measuring.stamps import is_model_output
from glioseg.pipeline.measuring.tables import Tables
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.labels import DEFAULT_SCHEME


class MaskFolder:
    """Replaces only files that it wrote itself, and that nobody has changed since.

    A case's record is written first, with the hashes of the files to come, and its mask last. So
    whenever a run is killed, each file can be told to be new, old, or someone else's.

    Args:
        recipe: a digest of the weights and of every setting that changes a mask.
    """

    def __init__(self, folder: Path, recipe: str, wanted: Wanted) -> None:
        self.folder, self.recipe, self.wanted = folder, recipe, wanted

    @contextmanager
    def claim(self, cases: Sequence[str]) -> Iterator[None]:
        """Hold the folder, unless this run would replace another's work, or be mixed with it."""
        self.wanted.template_scans  # noqa: B018 (a bad template should stop the run at once)
        with claimed(self.folder, RECORDS, (*RESULTS, "models"), lambda _: self._conflict(cases)):
            (self.folder / RECORDS).mkdir(exist_ok=True)
            yield

    def _conflict(self, cases: Sequence[str]) -> str | None:
        """An upgrade changes every recipe. The masks from before it stay, and get a warning."""
        records, _ = read_records(self.folder)
        for case in sorted(records.keys() - cases):
            record, path = records[case], self.folder / mask_name(case)
            differs = record.version == __version__ and record.recipe != self.recipe
            if differs and path.exists() and FoundMask(path, record).is_as_written:
                return f"{case} from another model or other settings, which this run would not redo"
        return None

    @cached_property
    def _masks(self) -> FoundMasks:
        """Return the masks of earlier runs, and their corrections."""
        return FoundMasks(
            self.folder, (path.stem for path in self.folder.glob(f"{RECORDS}/*.json"))
        )

    def is_done(self, item: Item, content: str) -> bool:
        """Tell whether all that is wanted of a case is there.

        Args:
            content: a digest of its scans.

        Raises:
            InputError: its name is taken by a file that is not its mask.
        """
        record = self._earlier(item, content)
        if not record or not (mask := self._masks.get(record.case)):
            return False
        same_files = set(item_files(record.item)) & set(item_files(item))
        if record.case != item["case"] or not (same_files or record.content == content):
            raise InputError(
                f"{mask.path} is the mask of other scans ({item_files(record.item)[0]}). Choose "
                "another folder, or delete that mask."
            )
        drawings = drawing_paths(self.folder, record.case)
        return (
            (record.content, record.drawn) == (content, mask.sha256)
            and (record.recipe == self.recipe or not mask.is_as_written)
            and (record.template == self.wanted.template_digest or not self.wanted.scans)
            and not any(self._is_due(record, name) for name in self.wanted.names(record))
            and (not self.wanted.report or all(drawings[k].exists() for k in ("picture", "viewer")))
        )

    def _earlier(self, item: Item, content: str) -> CaseRecord | None:
        """Return a case's record. A damaged one is replaced, and its mask kept if need be."""
        case = item["case"]
        path, mask = record_path(self.folder, case), self.folder / mask_name(case)
        record = read_record(path)
        if not mask.exists() or (record and record.written):
            return record
        if not path.exists():
            raise InputError(f"{mask} exists and is not from glioseg. Choose another folder.")
        unfinished = record is not None  # as release 0.1.0 left a case when it was killed
        scheme = item.get("label_scheme", str(DEFAULT_SCHEME))
        record = CaseRecord(case, scans_item(item), scheme, content, version=__version__)
        if unfinished or is_model_output(mask):
            record = replace(record, written={mask.name: file_digest(mask)})
        else:
            warning = (
                "Its record was damaged, so its mask is kept in case it was edited. Move the mask "
                "away to have it redone."
            )
            record = replace(record, written={mask.name: ""}, warnings=[warning])
        record.write(self.folder)
        return record

    def _is_due(self, record: CaseRecord, name: str) -> bool:
        """Tell whether a file is absent, or is still an earlier run's."""
        if name not in record.written or not (self.folder / name).exists():
            return True
        earlier = record.replaced.get(name, record.written[name])
        return earlier != record.written[name] and file_digest(self.folder / name) == earlier

    def make_products(self, item: Item, content: str, result: Segmentation) -> Products:
        """Measure, encode and draw a case, without writing. A corrected mask counts instead."""
        mask = self._masks.get(item["case"])
        if mask and mask.record and not mask.is_as_written:
            return corrected_products(item, content, mask, result, self.wanted)
        return own_products(item, content, self.recipe, result, self.wanted)

    def save(self, products: Products) -> None:
        """Write a case. A file of the same name that someone changed, or put there, stays."""
        record, files, drawings = products
        earlier = read_record(record_path(self.folder, record.case))
        own = self._own_files(earlier) if earlier else {}
        record = replace(record, truth=record.truth or earlier.truth) if earlier else record
        written = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        if earlier and _source(earlier) == _source(record):
            written = earlier.written | written  # files that were not asked for again still hold
            record = record if self.wanted.scans else replace(record, template=earlier.template)
        elif earlier and (mask := mask_name(record.case)) not in files:
            written[mask] = earlier.written[mask]
        replace(record, written=written, replaced=own).write(self.folder)
        for kind, path in drawing_paths(self.folder, record.case).items():
            if kind in drawings:
                write_bytes(path, drawings[kind])
            else:
                path.unlink(missing_ok=True)
        for name, data in files.items():
            if name in own or not (self.folder / name).exists():
                write_bytes(self.folder / name, data)

    def _own_files(self, record: CaseRecord) -> dict[str, str]:
        """Return the hashes of a case's files that are still as glioseg wrote them."""
        names = (name for name in record.written | record.replaced if (self.folder / name).exists())
        hashes = {name: file_digest(self.folder / name) for name in names}
        return {
            name: sha256
            for name, sha256 in hashes.items()
            if sha256 in (record.written.get(name), record.replaced.get(name))
            or (name == probabilities_name(record.case) and not record.written.get(name, True))
        }

    def summarise(
        self,
        model: Mapping[str, Any],
        settings: Mapping[str, Any],
        found: CaseList,
        failures: Sequence[Problem],
    ) -> Tables:
        """Write the tables, run.json and the report for every finished case in the folder.

        Args:
            model: its description, for run.json.
            found: this run's cases, and the files that it passed over.
        """
        run = {"kind": "segmentation", "settings": settings, "model": model, "recipe": self.recipe}
        return summarise_folder(self.folder, run, found, failures, self.wanted.report)


def _source(record: CaseRecord) -> tuple[str, ...]:
    """Return all that a case's files were made from."""
    return record.content, record.recipe, record.drawn
