"""The three-plane search as a MONAI inferer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer

from glioseg.pipeline.inference.tuned import tuned
from glioseg.transforms.core.planes import Search, three_plane_logits
from glioseg.transforms.tensors import like, plain

_SLICES_ON_GPU = 64


class ThreePlaneInferer(Inferer):
    """Maps (B, C, X, Y, Z), in RAS order at 1 mm, to (B, 3, X, Y, Z) logits with a 2D network.

    A sparse axial pass over the brain finds candidates, and each plane then looks around them.

    Args:
        planes: any of sagittal, coronal and axial. Their probabilities are averaged.
        slice_step: run every n-th slice, and interpolate the logits between.
        scout_step: the same for the scout. A lesion thinner than this can be missed.
        precision: that of the network.
        search: any other setting of `Search`, such as `dense=True` for whole slices.

    Example:
        >>> network = torch.nn.Conv2d(4 * 3, 3, 1)  # sees three slices of each sequence
        >>> ThreePlaneInferer()(torch.ones(1, 4, 50, 60, 40), network).shape
        torch.Size([1, 3, 50, 60, 40])
    """

    def __init__(
        self,
        planes: Sequence[str] = Search.planes,
        slice_step: int = Search.slice_step,
        scout_step: int = Search.scout_step,
        precision: str = "auto",
        **search: Any,
    ) -> None:
        self.precision = precision
        self.search = search
        search.update(planes=planes, slice_step=slice_step, scout_step=scout_step)
        Search(**self.search)  # so that an unknown setting is refused before any case is read

    @torch.no_grad()
    def __call__(
        self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        device = inputs.device
        on_tensors = tuned(network, self.precision, device)

        def forward(slabs: np.ndarray) -> np.ndarray:
            return on_tensors(torch.from_numpy(slabs).to(device)).cpu().numpy()

        search = ({} if device.type == "cpu" else {"slices_per_call": _SLICES_ON_GPU}) | self.search
        images = plain(inputs).float().cpu().numpy()
        logits = np.stack([three_plane_logits(image, forward, **search) for image in images])
        return like(logits, inputs)
