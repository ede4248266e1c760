"""The inference job: every case of a dataset, into a folder of masks."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from ignite.engine import Events
from monai.data import Dataset
from monai.engines import SupervisedEvaluator
from monai.transforms import apply_transform

from glioseg import __version__
from glioseg.pipeline.bundle.folders import require_outside_bundles
from glioseg.pipeline.cases.case import CaseList, Problem, item_digest, refuse
from glioseg.pipeline.cases.datalists import case_from_entry
from glioseg.pipeline.cases.find import usable
from glioseg.pipeline.compute import gathered, own_share, rank, wait_for_all
from glioseg.pipeline.files import digest, locked
from glioseg.pipeline.inference.model import Model
from glioseg.pipeline.inference.outputs import Item, MaskFolder
from glioseg.pipeline.inference.products import encode_products
from glioseg.pipeline.progress import log, progress
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError, unwrapped

# A case's item and content digest, with its preprocessed data unless it is done already.
_Prepared = tuple[Item, str, Mapping[str, Any] | None]


class Segmenter(SupervisedEvaluator):
    """Segments one case an iteration while the next is read. A bad case stops no other.

    `run` raises an InputError that names the failed cases, once the rest are written.

    Args:
        settings: all that decides a mask, besides the weights. A change redoes every case.
        problems: cases that failed before they reached the dataset.
    """

    def __init__(
        self,
        dataset: Dataset,
        model: Model,
        output_dir: str,
        settings: Mapping[str, Any],
        problems: Sequence[Problem] = (),
        report: bool = True,
        val_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(
            model.device,
            [],
            model.network_def,
            inferer=model.inferer,
            val_handlers=val_handlers,
            decollate=False,
        )
        self.dataset, self.model, self.problems, self.report = dataset, model, problems, report
        self.folder, self.settings = Path(output_dir), settings
        self._failures: list[Problem] = []

    @cached_property
    def outputs(self) -> MaskFolder:
        return MaskFolder(self.folder, digest(self.model.description, self.settings, __version__))

    def run(self, global_epoch: int = 1) -> None:
        folder = self.folder
        require_outside_bundles(folder)
        if not self.dataset.data:
            refuse(self.problems)
        self.network = self.model.network
        # Items may come from a user's own `dataset::data`, so they are checked here too.
        found = usable(CaseList([case_from_entry(item, Path()) for item in self.dataset.data]))
        items = own_share([case.item() for case in found.cases])
        with ExitStack() as stack:
            if rank() == 0:
                stack.enter_context(locked(folder))
                self.outputs.claim([case.id for case in found.cases])
            wait_for_all()
            self._failures = []
            if items:
                self._segment_all(items, global_epoch)
            failed = gathered(self._failures)
            failures = [*self.problems, *found.problems, *failed]
            if rank() == 0:
                self.outputs.summarise(self.model.description, self.settings, failures, self.report)
        log.info("The masks of %d cases are in %s", len(found.cases) - len(failed), folder)
        refuse(failures)

    def _segment_all(self, items: Sequence[Item], global_epoch: int) -> None:
        # A GPU needs several readers to feed it; on a CPU they would only take the network's cores.
        readers = 1 if self.model.device.type == "cpu" else None
        self.data_loader = zip(items, prefetch(self._prepare, items, readers), strict=True)
        self.state.epoch_length = len(items)
        bar = progress(None, len(items), "Segmenting", unit="case")
        with bar, self.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update()):
            super().run(global_epoch)

    def _prepare(self, item: Item) -> _Prepared:
        scans = {key: value for key, value in item.items() if key != "label"}
        content = item_digest(scans)
        if self.outputs.is_done(scans, content, self.report):
            return scans, content, None
        readable = scans
        if "dicom" in scans:
            from glioseg.pipeline.dicom.convert import with_converted_series

            log.info("%s: %s", scans["case"], scans.get("notes", ""))
            readable = with_converted_series(scans)
        return scans, content, apply_transform(self.dataset.transform, readable)

    def _iteration(self, engine: Any, batchdata: tuple[Item, Future[_Prepared]]) -> dict[str, Any]:
        item, future = batchdata
        try:
            with unwrapped():
                scans, content, data = future.result()
                if data is None:
                    return {"case": item["case"]}
                result = self.model.segment(data)
                files = encode_products(item, data, result, self.report)
        except Exception as error:
            finding = (
                str(error) if isinstance(error, InputError) else repr(error.__cause__ or error)
            )
            self._failures.append(Problem(item["case"], finding))
            return {"case": item["case"]}
        self.outputs.save(scans, content, result, files)  # a full disk does stop the batch
        return {"case": item["case"], "result": result}
