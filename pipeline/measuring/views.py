"""What a measured case's picture and viewer show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glioseg.pipeline.measuring.records import CaseRecord
from glioseg.pipeline.measuring.tables import case_warnings
from glioseg.pipeline.reports.view import CaseView, Mark, ShownMask
from glioseg.transforms.core.geometry import Volume
from glioseg.transforms.core.labels import parse_scheme


def case_view(
    record: CaseRecord,
    depths: Volume,
    brains: tuple[Mapping[str, Volume], Sequence[str]],
    truth: Volume | None = None,
    errors: Sequence[Mark] = (),
) -> CaseView:
    """Return a view that jumps to each lesion, each dropped candidate, and each error.

    Args:
        depths: the (X, Y, Z) mask that was measured.
        brains: the scans with no face in them, and sentences on any that are left out.
        truth: depths, like the mask's.
        errors: the lesions that are missed or false, by that truth.
    """
    regions, own = parse_scheme(record.label_scheme).regions, not record.edited
    marks = [_lesion_mark(row) for row in record.measures.get("lesion_rows", ())]
    marks += dropped_marks(record.dropped or ()) if own else []
    marks += errors
    figures = {"Doubt": record.region_doubt} if own and record.region_doubt else {}
    mask = ShownMask("Mask" if own else "Edited mask", depths, marks, figures)
    scans, notes = brains[0], [*record.notes, *brains[1]]
    return CaseView(record.case, scans, [mask], truth, regions, case_warnings(record), notes)


def dropped_marks(dropped: Sequence[Mapping[str, Any]]) -> Iterator[Mark]:
    """Yield a mark for each candidate that the clean-up took out of a mask."""
    for each in dropped:
        note = f"probability up to {each['probability']:.2f}"
        yield Mark("dropped", each["centre_mm"], each["volume_ml"], each["region"], note)


def _lesion_mark(row: Mapping[str, Any]) -> Mark:
    longest, across = row.get("et_diameter_mm"), row.get("et_perpendicular_mm")
    facts = [row.get("side"), longest and f"enhancing {longest:.0f} by {across:.0f} mm"]
    centre_mm = [row[f"centre_{axis}_mm"] for axis in "xyz"]
    return Mark("lesion", centre_mm, row["wt_ml"], note=", ".join(filter(None, facts)))
