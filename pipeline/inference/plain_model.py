"""The whole-volume model on the plain core and ONNX Runtime, without torch or MONAI."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from glioseg.pipeline.inference.graphs import Graph, mean_logits
from glioseg.pipeline.inference.origin import Origin
from glioseg.pipeline.inference.result import Item, Prediction, Segmentation, segmentation
from glioseg.transforms.core.cleanup import clean_regions
from glioseg.transforms.core.doubt import region_doubt
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.loading import cropped_scans, load_scans, stacked_image
from glioseg.transforms.core.planes import three_plane_probabilities
from glioseg.transforms.core.preprocessing import whole_volume_input
from glioseg.transforms.core.regions import output_scheme, restore_mask
from glioseg.transforms.core.scans import Scans


@dataclass(frozen=True)
class PlainModel:
    """Calls the functions that the transforms and the inferer of `brats_whole_volume` wrap.

    Attributes:
        graphs: the network, or the members of an ensemble.
        sequences: its channels, in order.
        prepare_scans: aligns, strips and checks them.
        search: the settings of `three_plane_probabilities`.
    """

    graphs: Sequence[Graph]
    origin: Origin
    sequences: Sequence[str]
    prepare_scans: Callable[[Scans], Scans]
    search: Mapping[str, Any]
    keep_probabilities: bool = False

    def prepare(self, item: Item) -> Scans:
        """Read and check a case's scans."""
        scans = load_scans(item, self.sequences, allow_missing=True, prepare=self.prepare_scans)
        return cropped_scans(scans)

    def segment(self, item: Item, prepared: Scans) -> Segmentation:
        """Return the result for what `prepare` gave."""
        found = self._probabilities(prepared)
        cleaned, dropped = clean_regions(found.voxels, found.affine)
        probabilities, grid = Volume(cleaned, found.affine), prepared.header.grid
        scheme = output_scheme(item.get("label_scheme"))
        prediction = Prediction(
            restore_mask(probabilities, grid, scheme),
            scheme,
            region_doubt(cleaned, dropped),
            dropped,
            Volume(probabilities.on(grid), grid.affine) if self.keep_probabilities else None,
        )
        return segmentation(item, prepared, prediction, self.origin)

    def _probabilities(self, scans: Scans) -> Volume:
        image = whole_volume_input(stacked_image(scans, self.sequences, crop=True))
        forward = partial(mean_logits, self.graphs)
        box, voxels = three_plane_probabilities(image.voxels, forward, **self.search)
        return Volume(voxels, image.grid.cropped(box).affine)
