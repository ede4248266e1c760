"""The `dataloader` and the `evaluator` of the inference configs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai.data import DataLoader, Dataset, decollate_batch
from monai.engines import SupervisedEvaluator

from glioseg.pipeline.cases.case import CaseList
from glioseg.pipeline.cases.entries import case_from_entry
from glioseg.pipeline.cases.find import NO_DATA, usable
from glioseg.pipeline.compute import gathered, own_share, rank, wait_for_all
from glioseg.pipeline.files import absolute_path
from glioseg.pipeline.inference.batch import Batch, Pending
from glioseg.pipeline.inference.case_files import Wanted
from glioseg.pipeline.inference.result import Item
from glioseg.pipeline.inference.torch_model import TorchModel
from glioseg.pipeline.inference.tuned import graphs_of
from glioseg.pipeline.measuring.tables import Tables
from glioseg.pipeline.progress import progress
from glioseg.pipeline.threads import prefetch
from glioseg.transforms.core.errors import InputError, unwrapped


class CaseLoader(DataLoader):
    """A loader of one case at a time, which a `Segmenter` reads ahead in threads.

    Through it, a `Segmenter` reads no case that is done already, converts DICOM, goes on after a
    case that can't be read, and gets the aligned scans. Any other engine finds a plain loader.

    Args:
        dataset: the cases, with their preprocessing as its `transform`.
        readers: how many cases are read at once. By default that is one beside a network on the
            CPU, whose cores more would only take, and up to eight for a GPU.
    """

    def __init__(self, dataset: Dataset, readers: int | None = None) -> None:
        super().__init__(dataset)
        self.readers = readers


class Segmenter(SupervisedEvaluator):
    """Writes a folder of masks, one case an iteration. A bad case stops no other.

    Handlers find the postprocessed item in `engine.state.output`, with the mask as `pred` and
    the `Segmentation` as `result`.

    Args:
        device, val_data_loader, network, inferer, postprocessing, val_handlers: as in MONAI.
        sequences: the names of the network's input channels.
        covers: `volume`, or `slice` if a mask is one slice thick.
        cases: where the dataset came from, for the cases and files that did not reach it.
        wanted: `report`, `probabilities`, `save_scans` and `template`, as for `Wanted`.

    Attributes:
        settings: the config's definitions of all that decides a mask, which the job fills in.
    """

    def __init__(
        self,
        device: torch.device,
        val_data_loader: Any,
        network: Any,
        inferer: Callable[..., torch.Tensor],
        postprocessing: Callable[[Any], Any],
        output_dir: str,
        sequences: Sequence[str],
        covers: str = "volume",
        cases: CaseList | None = None,
        val_handlers: Sequence[Any] = (),
        **wanted: Any,
    ) -> None:
        super().__init__(
            device,
            val_data_loader,
            network,
            inferer=inferer,
            iteration_update=lambda _, case: self._segment(case),
            val_handlers=val_handlers,
            decollate=False,
        )
        self.loader, self.folder, self.covers = val_data_loader, Path(output_dir), covers
        self.cases, self.wanted = cases or CaseList([]), Wanted(**wanted)
        self.settings: Mapping[str, Any] = {}
        if not hasattr(getattr(val_data_loader, "dataset", None), "data"):
            raise InputError("The config's `dataloader` must load a MONAI `Dataset` of cases.")
        preprocessing = val_data_loader.dataset.transform
        self.model = TorchModel(preprocessing, network, inferer, postprocessing, device, sequences)

    def run(self, global_epoch: int = 1) -> Tables | None:
        """Segment every case, and return the tables; of several processes, only the first does.

        An InputError names the cases that failed, once the others are written.
        """
        # The folder is claimed after the user's own handlers have started: one may load weights.
        with ExitStack() as stack, self.add_event_handler(Events.STARTED, self._start, stack):
            self.data_loader, self.state.epoch_length = self._pending(), None
            super().run(global_epoch)
            failures = gathered(self._batch.failures)
            tables = None if rank() else self._batch.summarise(failures)
        self._batch.raise_failures(failures)
        return tables

    def _start(self, stack: ExitStack) -> None:
        self.model = replace(self.model)  # so that it looks at the weights anew
        # Items may come from a user's own `dataset::data`, so they are checked here too.
        listed = [case_from_entry(item, Path()) for item in self.loader.dataset.data]
        entries = zip(listed, self.loader.dataset.data, strict=True)
        self._items = {case.id: {**entry, **case.item()} for case, entry in entries}
        problems = [problem for problem in self.cases.problems if problem != NO_DATA or not listed]
        found = usable(CaseList(listed)) + replace(self.cases, cases=[], problems=problems)
        description = self.model.origin | {"covers": self.covers, "engine": self._engine()}
        self._batch = Batch(found, self.folder, description, self.settings, self.wanted)
        if rank() == 0:
            stack.enter_context(self._batch.claim())
        wait_for_all()

    def _engine(self) -> str:
        """Return what computes the network, for run.json. Only our inferers have a precision."""
        device, precision = self.state.device, getattr(self.inferer, "precision", "")
        graphs = graphs_of(self.network, precision) if device.type == "cpu" else []
        return graphs[0].engine if graphs else f"torch on {device}"

    def _pending(self) -> Iterator[Pending]:
        items = {case.id: self._items[case.id] for case in own_share(self._batch.found.cases)}
        own = isinstance(self.loader, CaseLoader) and type(self.loader.dataset) is Dataset
        cases = self._read_ahead(items.values()) if own else self._from_loader(items)
        yield from filter(None, progress(cases, len(items), "Segmenting", unit="case"))

    def _read_ahead(self, items: Iterable[Item]) -> Iterator[Pending | None]:
        readers = self.loader.readers or (1 if self.state.device.type == "cpu" else None)
        for future in prefetch(lambda i: self._batch.read(i, self.model.prepare), items, readers):
            yield future.result()

    def _from_loader(self, items: Mapping[str, Item]) -> Iterator[Pending | None]:
        """Take the cases as the user's loader gives them, which stops at one that it can't read."""
        with unwrapped():
            for data in (data for batch in self.loader for data in decollate_batch(batch)):
                if item := items.get(self._case_of(data)):
                    yield self._batch.read(item, lambda _, data=data: data)  # type: ignore[misc]

    def _case_of(self, data: Mapping[str, Any]) -> str:
        """Know a loaded case by its id or by its file, since a loader may shuffle them."""
        if data.get("case") in self._items:
            return data["case"]
        path = absolute_path(getattr(data["image"], "meta", {}).get("filename_or_obj", ""))
        cases = [c for c, item in self._items.items() if path in map(absolute_path, item["image"])]
        if len(cases) != 1:
            raise InputError(
                "Can't tell which case the `dataloader` gave. Give each item a `case`."
            )
        return cases[0]

    def _segment(self, case: Pending) -> dict[str, Any]:
        output = {"case": case.item["case"]}

        def segment(item: Item, prepared: Any) -> Any:
            output.update(self.model.predict(prepared))
            return output.setdefault("result", self.model.result(item, output))

        self._batch.write(case, segment)
        return output
