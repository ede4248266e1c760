"""Checking a case's scans, and repairing, aligning and stripping them as they need."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module

from glioseg.transforms.core.errors import InputError, suggestion
from glioseg.transforms.core.extras import require_extra
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.scans import Scans, require_overlap
from glioseg.transforms.core.sequences import TITLES
from glioseg.transforms.scanner.agreement import moved
from glioseg.transforms.scanner.background import cleared, has_clean_air
from glioseg.transforms.scanner.classifier import Look, look_at
from glioseg.transforms.scanner.contents import content_warnings
from glioseg.transforms.scanner.coregister import Coregistration
from glioseg.transforms.scanner.coverage import short_warnings, union, with_whole_brain
from glioseg.transforms.scanner.heads import find_brains, on_one_grid
from glioseg.transforms.scanner.outline import Outline, outline_of
from glioseg.transforms.scanner.size import require_no_crop, require_plausible_size, slab_warnings

CHECKS = ("sequence", "size", "coverage", "alignment", "background")
_SKULL, _SKULL_IN_ONE_SLICE = 0.5, 0.9  # probabilities


@dataclass(frozen=True)
class PrepareScans:
    """The `prepare` step of `LoadImageSequencesd`: gives aligned, stripped and checked scans.

    Sound scans that are aligned and stripped already pass through untouched.

    Args:
        skull: `auto`, or what is known of it: `on` or `stripped`.
        align: `auto`, `always` or `never`. `auto` aligns heads, and brains that do not coincide.
        overrule: those of `CHECKS` to turn off.

    Raises:
        InputError: for scans that would give a wrong mask, and can't be repaired.
    """

    skull: str = "auto"
    align: str = "auto"
    overrule: Collection[str] | None = ()

    def __call__(self, scans: Scans) -> Scans:
        scans = replace(scans, overruled=_checks(self.overrule))
        outlines, looks = _surveyed(scans)
        if 1 in scans.reference.grid.shape:  # a later step says which bundle takes single slices
            return scans
        # Phantoms and test objects may have any size.
        is_real = any(look.subject == "human" for look in looks.values())
        if is_real and "coverage" not in scans.overruled:
            require_no_crop(outlines.values())
        scans = _with_contents_checked(scans, looks, outlines)
        scans, heads = _with_skulls_judged(scans, looks, self.skull)
        if heads:
            require_extra("scanner", f"{TITLES[heads[0]]} has its skull on")
        if "background" not in scans.overruled:
            scans, outlines = _with_clear_air(scans, outlines, heads)
        scans = self._aligned(scans, outlines, looks, heads)
        signals = {name: outlines[name].signal for name in scans.volumes}
        signals |= {name: moved(signals[name], motion) for name, motion in scans.motions.items()}
        heads = [name for name in heads if name in scans.volumes]
        return _finished(scans, signals, heads, is_real and scans.brain_only)

    def _aligned(
        self, scans: Scans, outlines: dict[str, Outline], looks: dict[str, Look], heads: list[str]
    ) -> Scans:
        if self.align == "never":
            require_overlap(scans)
            return scans
        coregister = Coregistration(
            outlines,
            heads=bool(heads),
            always=self.align == "always",
            checked="alignment" not in scans.overruled,
            featureless=[name for name, look in looks.items() if look.subject != "human"],
        )
        with ThreadPoolExecutor() as pool:
            if heads:  # torch takes as long to import as the heads take to align
                pool.submit(import_module, "glioseg.transforms.scanner.extraction")
            return coregister(scans)


def refuse_skull(scans: Scans, skull: str = "auto", overrule: Collection[str] | None = ()) -> Scans:
    """The `prepare` step of a bundle that takes slices as they are, and can't strip skulls."""
    scans = replace(scans, overruled=_checks(overrule))
    outlines, looks = _surveyed(scans)
    scans, heads = _with_skulls_judged(scans, looks, skull)
    if heads:
        raise InputError(
            f"{TITLES[heads[0]]} has its skull on. Strip it first, or use brats_whole_volume. "
            "If it is stripped already, set --skull stripped."
        )
    # One slice is too little to tell a sequence by.
    is_slice = 1 in scans.reference.grid.shape
    return scans if is_slice else _with_contents_checked(scans, looks, outlines)


def has_skull(scan: Volume) -> bool:
    """Tell whether an (X, Y, Z) scan may have its skull on, and so its face."""
    return _shows_skull(look_at(outline_of(scan)), scan)


def brain_of(heads: Mapping[str, Volume]) -> Volume:
    """Return the brain of a case's (X, Y, Z) heads, by sequence, as bool on a grid of 1 mm."""
    require_extra("scanner", "its scans have their skull on")
    first, *others = find_brains(heads).values()
    return union([first, *others], first.grid)


def _checks(names: Collection[str] | None) -> tuple[str, ...]:
    names = names.split(",") if isinstance(names, str) else names or ()
    for name in names:
        if name not in CHECKS:
            raise InputError(f"There is no check {name!r} to overrule. {suggestion(name, CHECKS)}")
    return tuple(names)


def _surveyed(scans: Scans) -> tuple[dict[str, Outline], dict[str, Look]]:
    outlines = {name: outline_of(scan) for name, scan in scans.volumes.items()}
    return outlines, {name: look_at(outline) for name, outline in outlines.items()}


def _shows_skull(look: Look, scan: Volume) -> bool:
    return look.skull > (_SKULL_IN_ONE_SLICE if 1 in scan.grid.shape else _SKULL)


def _with_skulls_judged(
    scans: Scans, looks: Mapping[str, Look], declared: str
) -> tuple[Scans, list[str]]:
    """Return the scans, and the sequences that are to be treated as heads."""
    seen = [name for name, look in looks.items() if _shows_skull(look, scans.volumes[name])]
    if declared == "on":
        return replace(scans, brain_only=True), list(looks)
    if seen and all(look.subject == "object" for look in looks.values()):
        return scans, []  # there is no brain to extract, and the check of the sequences says so
    if seen and declared == "stripped":
        warning = f"{TITLES[seen[0]]} seems to have its skull on, but was declared stripped."
        return replace(scans, warnings=[*scans.warnings, warning]), []
    return replace(scans, brain_only=True), seen


def _with_contents_checked(
    scans: Scans, looks: Mapping[str, Look], outlines: Mapping[str, Outline]
) -> Scans:
    if "sequence" in scans.overruled:
        return scans
    return replace(scans, warnings=[*scans.warnings, *content_warnings(looks, outlines)])


def _with_clear_air(
    scans: Scans, outlines: dict[str, Outline], heads: list[str]
) -> tuple[Scans, dict[str, Outline]]:
    """Zero the air of stripped scans. That of heads goes with their skulls."""
    volumes = {
        name: Volume(cleared(outline), outline.scan.affine)
        for name, outline in outlines.items()
        if name not in heads and not has_clean_air(outline)
    }
    volumes = {name: volume for name, volume in volumes.items() if volume.voxels.any()}
    if not volumes:
        return scans, outlines
    titles = ", ".join(TITLES[name] for name in volumes)
    notes = [*scans.notes, f"Cleared noise or ringing from the background of {titles}."]
    outlines = outlines | {name: outline_of(volume) for name, volume in volumes.items()}
    return replace(scans, volumes=scans.volumes | volumes, notes=notes), outlines


def _finished(scans: Scans, signals: dict[str, Volume], heads: list[str], is_real: bool) -> Scans:
    """Find the brain in aligned scans, check its size and coverage, and cut it out."""
    brains = find_brains({name: scans.volumes[name] for name in heads}) if heads else signals
    views = [scans.volumes[name].grid for name in heads]
    brain = union(brains.values(), next(iter(signals.values())).grid)
    if is_real and "size" not in scans.overruled:
        require_plausible_size(brain, views, scans.header.grid)
    if "coverage" not in scans.overruled:
        slabs = slab_warnings(brain, views) if is_real else []
        scans = replace(scans, warnings=[*scans.warnings, *slabs, *short_warnings(signals, brain)])
    if heads:
        sources = " and ".join(TITLES[name] for name in brains)
        scans = replace(scans, notes=[*scans.notes, f"Stripped the skull, by {sources}."])
    if heads or scans.motions:
        scans = on_one_grid(scans, list(brains.values()), strip=bool(heads))
    return with_whole_brain(scans, brain)
