"""The `network` of an inference config: one run's, or the mean of several."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from glioseg.pipeline.bundle.config import Config
from glioseg.pipeline.inference.origin import describe_runs
from glioseg.pipeline.inference.torch_model import Unloaded, mark_origin
from glioseg.pipeline.model_folders import find_members
from glioseg.pipeline.networks import Ensemble
from glioseg.pipeline.weights import load_weights
from glioseg.transforms.core.errors import InputError

_OF_THE_SCANS = ("skull", "align", "overrule")  # they describe a user's scans, not a model


def trained_network(
    network: nn.Module,
    bundle_root: str,
    sequences: Sequence[str],
    device: torch.device,
    ensemble: Sequence[str] = (),
) -> nn.Module:
    """Return a network with a bundle's weights, on a device and ready for inference.

    Args:
        network: an untrained one, which is filled in place.
        bundle_root: the folder of a bundle or a run.
        sequences: its inputs, which must be those that it was trained on.
        ensemble: more runs, whose logits are averaged with its own. They may have other
            networks, but must take the same input.
    """
    if not Path(bundle_root, "models").is_dir():  # MONAI's checks build a config's parts without
        return Unloaded(bundle_root)
    roots = [Path(bundle_root), *(root for model in ensemble for root in find_members(model))]
    members = [load_weights(network, bundle_root, sequences)]
    for root in roots[1:]:
        config = Config.read(root, "inference", {})
        _require_same_input(Config.read(roots[0], "inference", {}), config)
        members.append(load_weights(config["network_def"], root, sequences))
    for member, root in zip(members, roots, strict=True):
        mark_origin(member, describe_runs([root]), root)
    if ensemble:
        network = mark_origin(Ensemble(members), describe_runs(roots))
    return network.to(device).eval()


def _require_same_input(first: Config, other: Config) -> None:
    def recipe(config: Config) -> dict[str, Any]:
        parts = config.definitions(["preprocessing"])
        inferer = config.raw["inferer"]
        kind = inferer.get("_target_") if isinstance(inferer, dict) else inferer
        return {"bundle": config.bundle, "inferer": kind, **parts} | dict.fromkeys(_OF_THE_SCANS)

    one, two = recipe(first), recipe(other)
    if differing := [name for name in one | two if one.get(name) != two.get(name)]:
        raise InputError(
            f"{other['bundle_root']} differs from {first['bundle_root']} in its "
            f"{', '.join(differing)}. The members of an ensemble must share their preprocessing "
            "and their kind of inferer. Run these models one by one."
        )
