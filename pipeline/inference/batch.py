"""Many cases into a folder of masks, whatever runs the model. A bad case stops no other."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from glioseg import __version__
from glioseg.pipeline.cases.accounting import own_outputs
from glioseg.pipeline.cases.case import CaseList, Problem, item_digest, refuse
from glioseg.pipeline.files import absolute_path, digest
from glioseg.pipeline.inference.case_files import Wanted
from glioseg.pipeline.inference.mask_folder import MaskFolder
from glioseg.pipeline.inference.result import Item, Model, Segmentation
from glioseg.pipeline.measuring.case import with_converted_dicom
from glioseg.pipeline.measuring.tables import Tables
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError, unwrapped


class Pending(NamedTuple):
    """A case that is read but not yet segmented; `content` is the digest of its scans."""

    item: Item
    content: str
    prepared: Any


class Batch:
    """The steps of filling a folder. `read` and `write` may run in several threads at once.

    Args:
        found: the cases, and those that failed before they got here.
        model: where its weights come from, and whether it `covers` a volume or a slice.
        settings: all that decides a mask, besides the weights. A change redoes every case.
        wanted: what is written besides masks and tables.
    """

    def __init__(
        self,
        found: CaseList,
        folder: Path,
        model: Mapping[str, Any],
        settings: Mapping[str, Any],
        wanted: Wanted,
    ) -> None:
        if not found.cases:
            refuse(found.problems)
            raise InputError("The dataset has no cases.")
        self.found = _without_own_outputs(found, absolute_path(folder))
        self.folder, self.model, self.settings = folder, model, settings
        recipe = digest(model["weights_sha256"], settings, __version__)
        self.outputs = MaskFolder(folder, recipe, wanted)
        self.failures: list[Problem] = []
        self._faults: list[Exception] = []

    def claim(self) -> AbstractContextManager[None]:
        """Return a context in which this run is the folder's only writer."""
        if passed_over := self.found.summary():
            log.warning(passed_over)
        return self.outputs.claim([case.id for case in self.found.cases])

    def read(self, item: Item, prepare: Callable[[Item], Any]) -> Pending | None:
        """Prepare a case. Return None if its results are there already, or if it fails."""
        with self.guarding(item):
            scans = {key: value for key, value in item.items() if key != "label"}
            content = item_digest(scans)
            if not self.outputs.is_done(scans, content):
                if "dicom" in item:
                    log.info("%s: %s", item["case"], item.get("notes", ""))
                return Pending(item, content, prepare(with_converted_dicom(scans)))
        return None

    def write(self, case: Pending, segment: Callable[[Item, Any], Segmentation]) -> None:
        """Segment a prepared case, and save its files."""
        products = None
        with self.guarding(case.item):
            result = segment(case.item, case.prepared)
            products = self.outputs.make_products(case.item, case.content, result)
        if products:
            self.outputs.save(products)  # a full disk does stop the batch

    @contextmanager
    def guarding(self, item: Item) -> Iterator[None]:
        """Turn an error into the failure of one case."""
        try:
            with unwrapped():
                yield
        except (InputError, OSError) as error:
            self.failures.append(Problem(item["case"], str(error)))
        except Exception as error:
            log.exception(
                "%s failed through a fault in the program, not in its files.", item["case"]
            )
            self.failures.append(Problem(item["case"], f"The program failed with {error!r}."))
            self._faults = self._faults or [error]

    def summarise(self, failures: Sequence[Problem]) -> Tables:
        """Write the tables, run.json and the report, given every process's failures."""
        everything = [*self.found.problems, *sorted(failures)]
        tables = self.outputs.summarise(self.model, self.settings, self.found, everything)
        done = len(self.found.cases) - len(failures)
        log.info("The masks of %d of %d cases are in %s", done, len(self.found.cases), self.folder)
        return tables

    def raise_failures(self, failures: Sequence[Problem]) -> None:
        """Raise the first fault in the program itself, or else an error that names each case."""
        if self._faults:
            raise self._faults[0]
        refuse([*self.found.problems, *sorted(failures)])


def segment_in_threads(batch: Batch, model: Model, workers: int) -> Tables:
    """Run a batch with several cases under way at once, each in a thread of its own."""

    def work(item: Item) -> None:
        if case := batch.read(item, model.prepare):
            batch.write(case, model.segment)

    items = batch.found.items()
    # Closing waits for the cases under way, so none is written after the folder is let go.
    with batch.claim(), closing(prefetch(work, items, workers)) as futures:  # type: ignore[type-var]
        for future in progress(futures, len(items), "Segmenting", unit="case"):
            future.result()
        tables = batch.summarise(batch.failures)
    batch.raise_failures(batch.failures)
    return tables


def _without_own_outputs(found: CaseList, folder: Path) -> CaseList:
    """Where the output lies among the data, its masks are results, and not files passed over."""
    masks, extras = own_outputs([Path(each.path) for each in found.passed_over], folder)
    own = masks | extras
    return replace(found, passed_over=[f for f in found.passed_over if Path(f.path) not in own])
