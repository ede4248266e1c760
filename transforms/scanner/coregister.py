"""Deciding which of a case's sequences to move, and which can't be used."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine

from glioseg.transforms.core.extras import has_extra, require_extra
from glioseg.transforms.core.scans import Scans, shared_brain
from glioseg.transforms.core.sequences import TITLES
from glioseg.transforms.scanner.agreement import Edges, moved
from glioseg.transforms.scanner.outline import Outline

_SAME_OUTLINE = 0.99  # the share that aligned brains have in common; 1 mm costs about 0.01
_TOLERATED_MM = 2.5  # published, aligned data sets are often off by 1 or 2 mm


class _Fit(NamedTuple):
    """What aligning one sequence to the reference gave."""

    motion: np.ndarray | None = None  # None where it stays as it lies
    matches: bool = True
    same_outline: bool = False
    distance_mm: float = 0.0

    @property
    def is_odd(self) -> bool:
        """Tell whether one of the two scans is at fault, where a head's moving is nobody's."""
        return not self.matches or (self.same_outline and self.motion is not None)


@dataclass(frozen=True)
class Coregistration:
    """Aligns a case's sequences to its reference, by changing their affines.

    Attributes:
        outlines: of each sequence.
        heads: whether any has its skull on. Heads have no common outline to go by.
        always: search for every sequence's motion, even where it looks aligned.
        checked: whether to look for misalignment inside one outline, and to leave out a
            sequence that does not match.
        featureless: sequences that are no real brains, and may have no detail to match.
    """

    outlines: Mapping[str, Outline]
    heads: bool = False
    always: bool = False
    checked: bool = True
    featureless: Collection[str] = ()

    def __call__(self, scans: Scans) -> Scans:
        reference, *others = scans.volumes
        if not others:
            return scans
        fits = self._fits(reference, others)
        if len(others) > 1 and all(fit.is_odd for fit in fits.values()):
            # If the others agree among themselves, it is the reference that is wrong.
            second = self._fits(others[0], [reference, *others[1:]])
            if not any(second[name].is_odd for name in others[1:]):
                reference, fits = others[0], second
        return self._applied(scans, reference, fits)

    def _fits(self, reference: str, names: list[str]) -> dict[str, _Fit]:
        edges = Edges(self.outlines[reference])
        with ThreadPoolExecutor() as pool:
            fits = pool.map(lambda name: self._fit(reference, edges, name), names)
            return dict(zip(names, fits, strict=True))

    def _fit(self, reference: str, edges: Edges, name: str) -> _Fit:
        fixed, moving = self.outlines[reference], self.outlines[name]
        same_outline = not self.heads and _share_outline(fixed, moving)
        settled = same_outline and not self.always
        before = edges.agreement(moving.scan)
        if settled and (before.is_aligned or not self.checked):
            return _Fit()
        if settled and not has_extra("scanner"):
            return _Fit(matches=False, same_outline=True)
        require_extra("scanner", "its scans need aligning (if they don't, set --align never)")
        from glioseg.transforms.scanner.alignment import search_motion

        motion = search_motion(fixed, moving, inside=same_outline)
        # Inside one outline a doubt costs only a warning, so more is asked there.
        unmoved = _Fit(None, before.is_best if same_outline else before.matches, same_outline)
        if motion is None:
            return unmoved
        after = edges.agreement(moved(moving.scan, motion))
        distance_mm = _distance_mm(motion, edges.points_mm)
        if settled and distance_mm < _TOLERATED_MM:
            return unmoved._replace(matches=before.is_best or after.is_best)
        strayed = before.matches and after.score < 0.98 * before.score
        if strayed or (same_outline and not after.matches):
            return unmoved
        return _Fit(motion, after.matches, same_outline, distance_mm)

    def _applied(self, scans: Scans, reference: str, fits: Mapping[str, _Fit]) -> Scans:
        volumes, motions = {reference: scans.volumes[reference]}, {}
        notes, warnings = list(scans.notes), list(scans.warnings)
        for name, fit in fits.items():
            pair = f"{TITLES[name]} to {TITLES[reference]}"
            if self.checked and not fit.matches:
                if not fit.same_outline:
                    warnings.append(
                        f"Aligning {pair} failed, so {TITLES[name]} was left out. Check that "
                        "both show this patient's head."
                    )
                    continue
                if not {name, reference} & set(self.featureless):
                    warnings.append(
                        f"{TITLES[name]} has the outline of {TITLES[reference]}, but inside it "
                        "their anatomy does not coincide. Check their alignment."
                    )
            volumes[name] = scans.volumes[name]
            if fit.motion is not None:
                volumes[name], motions[name] = moved(volumes[name], fit.motion), fit.motion
                degrees = np.degrees(np.arccos(min((np.trace(fit.motion[:3, :3]) - 1) / 2, 1)))
                notes.append(
                    f"Aligned {pair}, by {fit.distance_mm:.1f} mm and {degrees:.1f} degrees."
                )
        header = scans.headers.get(reference, scans.header)
        return replace(
            scans, volumes=volumes, header=header, notes=notes, warnings=warnings, motions=motions
        )


def _share_outline(one: Outline, other: Outline) -> bool:
    """Tell whether, where both have a view, one scan's non-zero voxels lie within the other's."""
    if one.signal.grid.same_voxels(other.signal.grid):
        return shared_brain(one.signal, other.signal) >= _SAME_OUTLINE
    boxes = [a.scan.grid.box_around(b.scan.grid) for a, b in ((one, other), (other, one))]
    parts = [outline.scan.cropped(box) for outline, box in zip((one, other), boxes, strict=True)]
    return all(part.voxels.size for part in parts) and shared_brain(*parts) >= _SAME_OUTLINE


def _distance_mm(motion: np.ndarray, points_mm: np.ndarray) -> float:
    """Return how far a motion moves (N, 3) points, on average."""
    distances = np.linalg.norm(apply_affine(motion, points_mm) - points_mm, axis=1)
    return float(distances.mean()) if distances.size else 0.0
