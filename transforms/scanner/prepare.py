"""Deciding what a case's scans need, and doing it with one resampling."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.extras import require_extra
from glioseg.transforms.core.geometry import Volume, bounding_box
from glioseg.transforms.core.scans import Scans, shared_brain
from glioseg.transforms.core.sequences import TITLES
from glioseg.transforms.scanner.background import black_level, foreground, without_noise
from glioseg.transforms.scanner.skull import skull_verdict

_ALIGNED = 0.99  # the share that aligned brains have in common; a shift of 1 mm costs about 0.01


@dataclass(frozen=True)
class PrepareScans:
    """The `prepare` step of `LoadImageSequencesd`: aligns sequences and strips skulls as needed.

    Scans that need neither pass through untouched.

    Args:
        skull: `auto`, or what is known of it: `on` or `stripped`.
        align: `auto`, `always` or `never`. `auto` aligns heads, and brains that do not coincide.
    """

    skull: str = "auto"
    align: str = "auto"
    overrule: Collection[str] = ()

    def __call__(self, scans: Scans) -> Scans:
        scans = replace(scans, volumes={k: without_noise(v) for k, v in scans.volumes.items()})
        heads = [name for name, scan in scans.volumes.items() if _has_skull(name, scan, self.skull)]
        if heads:
            require_extra("scanner", f"{TITLES[heads[0]]} has its skull on")
        moving = [name for name in list(scans.volumes)[1:] if self._moves(scans, name, bool(heads))]
        if not heads and not moving:
            return scans
        require_extra(
            "scanner", "its brains do not coincide (if they should stay so, set --align never)"
        )
        with ThreadPoolExecutor() as pool:
            aligned = dict(
                zip(moving, pool.map(lambda name: _aligned(scans, name), moving), strict=True)
            )
        volumes = scans.volumes | {name: volume for name, (volume, _) in aligned.items()}
        notes = [*scans.notes, *(note for _, note in aligned.values())]
        return _resampled(replace(scans, volumes=volumes, notes=notes), heads)

    def _moves(self, scans: Scans, name: str, has_heads: bool) -> bool:
        if self.align != "auto" or has_heads:
            return self.align != "never"
        return shared_brain(scans.reference, scans.volumes[name]) < _ALIGNED


def refuse_skull(scans: Scans, skull: str = "auto", overrule: Collection[str] = ()) -> Scans:
    """The `prepare` step of a bundle that can't strip skulls itself."""
    for name, scan in scans.volumes.items():
        if _has_skull(name, without_noise(scan), skull):
            raise InputError(
                f"{TITLES[name]} has its skull on. Strip it first, or use brats_whole_volume."
            )
    return scans


def _has_skull(name: str, scan: Volume, declared: str) -> bool:
    verdict = skull_verdict(scan) if declared == "auto" else declared
    if verdict == "unsure":
        raise InputError(
            f"can't tell whether {TITLES[name]} has its skull on. "
            "Say so with --skull on or --skull stripped."
        )
    return verdict == "on"


def _aligned(scans: Scans, name: str) -> tuple[Volume, str]:
    """Move a sequence by changing its affine alone, and say how far."""
    from glioseg.transforms.scanner.alignment import (
        MIN_SHARED_DETAIL,
        rigid_motion,
        shared_detail,
    )

    scan, pair = scans.volumes[name], f"{TITLES[name]} to {TITLES[next(iter(scans.volumes))]}"
    try:
        motion = rigid_motion(scans.reference, scan)
        moved = Volume(scan.voxels, np.linalg.solve(motion, scan.affine))
        if shared_detail(scans.reference, moved) < MIN_SHARED_DETAIL:
            raise InputError("their anatomy does not match")
    except InputError as error:
        raise InputError(
            f"aligning {pair} failed: {error}. Check that both show this patient's head, or "
            "leave one out."
        ) from None
    centre = scans.reference.affine @ [*(np.array(scans.reference.grid.shape) - 1) / 2, 1]
    shift_mm = np.linalg.norm(motion @ centre - centre)
    degrees = np.degrees(np.arccos(min((np.trace(motion[:3, :3]) - 1) / 2, 1)))
    return moved, f"Aligned {pair}, by {shift_mm:.1f} mm and {degrees:.1f} degrees."


def _resampled(scans: Scans, heads: list[str]) -> Scans:
    """Put every sequence on the reference's axes at 1 mm, and zero all but the brain."""
    reference = scans.reference
    box = bounding_box(foreground(reference.voxels, black_level(reference.voxels)), margin=2)
    grid = (reference.cropped(box) if box else reference).grid.canonical().isotropic(1)
    with ThreadPoolExecutor() as pool:
        whole = list(pool.map(lambda scan: scan.interpolated(grid), scans.volumes.values()))
    volumes = {
        name: Volume(voxels, grid.affine) for name, voxels in zip(scans.volumes, whole, strict=True)
    }
    notes, brain = scans.notes, whole[0] != 0
    if heads:
        from glioseg.transforms.scanner.extraction import EXTRACTION_ORDER, brain_mask

        source = next(name for name in EXTRACTION_ORDER if name in heads)
        brain = brain_mask(volumes[source])
        notes = [*notes, f"Stripped the skull, by the {TITLES[source]} scan."]
    stripped = {
        name: Volume(volume.voxels * brain, grid.affine) for name, volume in volumes.items()
    }
    return Scans(
        stripped, scans.header, notes, review=volumes | {"brain": Volume(brain, grid.affine)}
    )


def has_skull(scan: Volume) -> bool:
    """Tell whether an (X, Y, Z) scan may have its skull on."""
    return skull_verdict(without_noise(scan)) != "stripped"


def brain_of(heads: dict[str, Volume]) -> Volume:
    """Return the brain of a case's (X, Y, Z) heads, as bool on a grid of 1 mm."""
    from glioseg.transforms.scanner.extraction import EXTRACTION_ORDER, brain_mask

    head = next(heads[name] for name in EXTRACTION_ORDER if name in heads)
    grid = head.grid.canonical().isotropic(1)
    return Volume(brain_mask(Volume(head.on(grid), grid.affine)), grid.affine)
