"""Telling which sequence each of a case's scans is, where their names say nothing."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.sequences import SEQUENCES, TITLES
from glioseg.transforms.scanner.classifier import Look, look_at
from glioseg.transforms.scanner.contents import CLEAR_CONTRAST, MAX_FOR_T1, MIN_FOR_T1CE
from glioseg.transforms.scanner.outline import outline_of

MIN_SLICES = 10
T1_WEIGHTED = ("t1", "t1ce")
_LIKELY = 0.6
_COARSE_MM = 1.6  # diffusion and perfusion scans have larger pixels than this,
_COARSER = 1.5  # and than so many times those of the case's finest scan


@dataclass(frozen=True)
class Seen[Key: Hashable]:
    """For each scan, its sequence; or a sentence on why it is of no use; or one on the doubt."""

    sequences: dict[Key, str] = field(default_factory=dict)
    passed: dict[Key, str] = field(default_factory=dict)
    doubts: dict[Key, str] = field(default_factory=dict)


def name_scans(
    scans: Mapping[str, Volume], taken: Iterable[str] = ()
) -> tuple[dict[str, str], dict[str, str]]:
    """Give each of a case's scans the sequence that it looks like.

    Args:
        scans: (X, Y, Z), under the names that messages are to call them by.
        taken: sequences that other files of the case have settled.

    Returns:
        The chosen scan's name for each sequence, and for each other scan why it was passed over.

    Raises:
        InputError: where the voxels leave a real doubt.
    """
    taken = set(taken)
    seen = sequences_seen(scans, taken)
    if seen.doubts and not taken.issuperset(SEQUENCES):
        raise InputError(" ".join(seen.doubts.values()))
    chosen: dict[str, str] = {}
    passed = dict.fromkeys(seen.doubts, "The case has all four sequences by name.") | seen.passed
    for key, name in seen.sequences.items():
        if name in taken:
            passed[key] = f"It looks like a {TITLES[name]} scan, and the case has one by name."
        elif chosen.setdefault(name, key) != key:
            raise InputError(f"both {chosen[name]} and {key} look like its {TITLES[name]}.")
    return chosen, passed


def sequences_seen[Key: Hashable](
    scans: Mapping[Key, Volume],
    taken: Collection[str],
    allowed: Mapping[Key, Collection[str]] | None = None,
) -> Seen[Key]:
    """Judge one case's (X, Y, Z) scans, of which several may be of one sequence.

    Args:
        taken: sequences that other scans are known to be.
        allowed: for some scans, the only sequences that their headers leave possible.
    """
    looks = {key: look_at(outline_of(scan)) for key, scan in scans.items()}
    finest_mm = min(map(_pixel_mm, scans.values()), default=0)
    seen: Seen[Key] = Seen()
    weighted = {}
    for key, look in looks.items():
        possible = (allowed or {}).get(key, SEQUENCES)
        best = max(possible, key=look.family)
        if reason := _why_unfit(scans[key], look, finest_mm):
            seen.passed[key] = reason
        elif look.family(best) < _LIKELY and set(possible) != set(T1_WEIGHTED):
            seen.doubts[key] = f"can't tell which sequence {key} is; it is most like {look}."
        elif best in T1_WEIGHTED:
            weighted[key] = look.contrast
        else:
            seen.sequences[key] = best
    free = [name for name in T1_WEIGHTED if name not in taken]
    for key, name in _by_contrast(weighted).items():
        if name or len(free) == 1:
            seen.sequences[key] = name or free[0]
        else:
            seen.doubts[key] = f"can't tell whether {key} is a T1 scan with contrast or without."
    return seen


def _pixel_mm(scan: Volume) -> float:
    return float(sorted(scan.grid.spacing_mm)[1])


def _why_unfit(scan: Volume, look: Look, finest_mm: float) -> str | None:
    if min(scan.grid.shape) < MIN_SLICES:
        return "It has too few slices to be a scan of the whole brain."
    if look.subject == "object" and not look.is_mask:
        return "It does not look like a human brain."
    if look.is_mask or look.family("other") >= _LIKELY:
        return f"It looks like {look}."
    if _pixel_mm(scan) > max(_COARSE_MM, _COARSER * finest_mm):
        return "Its pixels are as large as those of a diffusion or perfusion scan."
    return None


def _by_contrast[Key: Hashable](contrasts: Mapping[Key, float]) -> dict[Key, str | None]:
    """Tell T1 from T1ce, given each scan's log-odds: two against each other, else one by one."""
    if len(contrasts) == 2:
        (plain, low), (enhanced, high) = sorted(contrasts.items(), key=lambda pair: pair[1])
        # Two scans of one kind may differ as much, but then both are far to one side.
        if high - low > CLEAR_CONTRAST and low < MAX_FOR_T1 and high > MIN_FOR_T1CE:
            return {plain: "t1", enhanced: "t1ce"}
    return {
        key: "t1ce" if odds > MAX_FOR_T1 else "t1" if odds < MIN_FOR_T1CE else None
        for key, odds in contrasts.items()
    }
