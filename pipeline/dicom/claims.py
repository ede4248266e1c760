"""Which sequence a DICOM series' description, timing and contrast tags say that it is."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import pydicom

from glioseg.pipeline.dicom.headers import frame_count, number, value, values
from glioseg.pipeline.dicom.stack import T2_ECHO_MS
from glioseg.transforms.core.errors import InputError
from glioseg.transforms.core.sequences import SEQUENCES, contrast_in, other_kind, sequence_in

_TYPES = {
    "a localizer": {"LOCALIZER"},
    "a diffusion scan or map": {"DIFFUSION", "ADC", "TRACEW", "FA"},
    "a perfusion scan or map": {"PERFUSION", "ASL"},
    "a projection or a subtraction": {"MIP", "MNIP", "PJN", "PROJECTION IMAGE", "SUB", "SUBTRACT"},
    "a screenshot": {"SCREEN SAVE"},
}
_NO_AGENT = ("", "no", "none", "n", "0")


class Claim(NamedTuple):
    """What a series' headers say.

    Attributes:
        sequences: those that it may be; none if it is `other`, a phrase such as "a localizer".
        contrast_is_named: whether its description says if contrast was given. Scanners often
            put the agent's tag on every series of a study, or on none.
    """

    sequences: tuple[str, ...] = ()
    other: str = ""
    contrast_is_named: bool = False


def claim_of(description: str, headers: Sequence[pydicom.Dataset]) -> Claim:
    """Weigh a series' description against its files' tags; timing that is unmistakable wins."""
    header = headers[len(headers) // 2]  # the first may be a reference image
    counts = Counter(number(h, "EchoTime", i) for h in headers for i in range(frame_count(h)))
    echoes_ms = [echo for echo, count in counts.items() if 2 * count > max(counts.values())]
    timed = _by_timing(header, max(echoes_ms))
    is_dual_echo = 0 < min(echoes_ms) < T2_ECHO_MS <= max(echoes_ms)
    named = None
    with suppress(InputError):  # it speaks of two
        named = sequence_in(description)
    if other := _by_type(header, max(echoes_ms)) or (not is_dual_echo and other_kind(description)):
        return Claim(other=other)
    if (named, timed) == ("t2", "t1"):
        return Claim(other="a gradient-echo scan, by its timing")
    sequence = "t2" if is_dual_echo else timed or named
    if sequence is None:
        return Claim(SEQUENCES)
    if sequence not in ("t1", "t1ce"):
        return Claim((sequence,))
    contrast = True if named == "t1ce" else contrast_in(description)
    if contrast is not None:
        return Claim(("t1ce" if contrast else "t1",), contrast_is_named=True)
    return Claim(("t1ce",) if _has_agent(header) else ("t1",) if named else ("t1", "t1ce"))


def _by_timing(header: pydicom.Dataset, echo_ms: float) -> str | None:
    repetition_ms, inversion_ms = number(header, "RepetitionTime"), number(header, "InversionTime")
    if echo_ms >= T2_ECHO_MS and repetition_ms >= 2000:
        # Some FLAIR series omit their inversion time, but none has so short a repetition.
        is_t2 = not inversion_ms and repetition_ms < 4500 and not _is_inverted(header)
        return "flair" if inversion_ms >= 1500 else "t2" if is_t2 else None
    short = 0 < repetition_ms <= 900 or 400 <= inversion_ms <= 1300
    return "t1" if 0 < echo_ms < 30 and short else None


def _by_type(header: pydicom.Dataset, echo_ms: float) -> str | None:
    """Return what other kind of scan the tags declare, if any."""
    types, technique = set(values(header, "ImageType")), values(header, "ScanningSequence")
    if named := next((kind for kind, words in _TYPES.items() if words & types), None):
        return named
    if "EP" in technique or value(header, "EchoPlanarPulseSequence") == "YES":
        return "an echo-planar scan"
    if number(header, "DiffusionBValue"):
        return "a diffusion scan or map"
    if echo_ms >= 14 and ("GR" in technique or value(header, "EchoPulseSequence") == "GRADIENT"):
        return None if "SE" in technique else "a T2* or susceptibility scan"
    return "a STIR scan" if 100 <= number(header, "InversionTime") < 300 and echo_ms > 25 else None


def _is_inverted(header: pydicom.Dataset) -> bool:
    return "IR" in values(header, "ScanningSequence")


def _has_agent(header: pydicom.Dataset) -> bool:
    if given := value(header, "ContrastBolusAgentAdministered"):
        return bool(given == "YES")
    agent = str(header.get("ContrastBolusAgent") or "").strip().lower()
    return agent not in _NO_AGENT or bool(header.get("ContrastBolusAgentSequence"))
