"""The bundles' networks: MONAI's BasicUNet, plain or with pixels folded into channels."""

from collections.abc import Sequence

import torch
from monai.networks.nets import BasicUNet
from torch import nn

# Tumour is rare. Starting from that prior saves the first hundred steps from learning it.
_PRIOR_LOGIT = -3.5


def basic_unet(
    in_channels: int,
    out_channels: int,
    features: Sequence[int],
    dropout: float = 0.0,
    background: bool = False,
) -> BasicUNet:
    """Return a 2D BasicUNet with batch norm and ReLU, for sides that are multiples of 8.

    Args:
        background: put a channel for it before the others, for a softmax over classes.
    """
    network = BasicUNet(
        spatial_dims=2,
        in_channels=in_channels,
        out_channels=background + out_channels,
        features=features,
        act=("relu", {"inplace": True}),
        norm="batch",
        bias=False,  # batch norm would cancel it
        dropout=dropout or None,
    )
    # Padding copies a whole feature map even where it adds nothing; only the deepest needs it.
    for level in (network.upcat_1, network.upcat_2, network.upcat_3):
        level.is_pad = False
    nn.init.constant_(network.final_conv.bias[int(background) :], _PRIOR_LOGIT)
    return network


class FoldedUNet(nn.Module):
    """A BasicUNet at half resolution, with each 2x2 pixels as four channels, in and out.

    It does a quarter of the work and still gives every pixel its own logit. Its sides
    must be multiples of 16.
    """

    def __init__(
        self, in_channels: int, out_channels: int, features: Sequence[int], dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.unet = basic_unet(4 * in_channels, 4 * out_channels, features, dropout)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return torch.pixel_shuffle(self.unet(torch.pixel_unshuffle(image, 2)), 2)


class Ensemble(nn.Module):
    """The mean of several networks' logits."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return torch.stack([member(image) for member in self.members]).mean(dim=0)
