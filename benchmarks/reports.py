"""What viewers and pictures cost, and how quickly a long overview opens and sorts.

python -m benchmarks.reports DATA [--cases 1000]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from glioseg.pipeline.cases.case import Case
from glioseg.pipeline.cases.find import find_cases
from glioseg.pipeline.reports.brains import brain_scans
from glioseg.pipeline.reports.masks import MaskSummary, write_mask_report
from glioseg.pipeline.reports.pictures import case_picture
from glioseg.pipeline.reports.view import CaseView, ShownMask
from glioseg.pipeline.reports.viewer import viewer_page
from glioseg.transforms.core.labels import REGION_DEPTHS
from glioseg.transforms.core.mask_files import read_mask

_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def drawing_cost(case: Case) -> tuple[float, int, bytes]:
    """Return the CPU seconds and bytes of a labelled case's viewer and picture, and the picture."""
    scans, _ = brain_scans(case)
    depths = read_mask(str(case.label), case.require_scheme())
    start = time.process_time()
    view = CaseView(case.id, scans, [ShownMask("Mask", depths)])
    viewer, picture = viewer_page(view), case_picture(view)
    # The picture is stored once as it is, and once as text in the overview.
    return time.process_time() - start, len(viewer) + len(picture) * 7 // 3, picture


def overview_times(pictures: list[bytes], count: int) -> dict[str, float]:
    """Return an overview's megabytes, and Chromium's seconds to show, load and sort it."""
    from playwright.sync_api import sync_playwright

    rng = np.random.default_rng(0)
    cases = [
        MaskSummary(
            f"case_{number}",
            dict(zip(REGION_DEPTHS, rng.uniform(0, 100, 3), strict=True)),
            # Bytes after a WebP's end make each one unlike the others, so that none is cached.
            pictures=[pictures[number % len(pictures)] + number.to_bytes(4)],
            doubt=rng.random(),
        )
        for number in range(count)
    ]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_mask_report(Path(folder), "Segmentation", [], cases, [])
        path = Path(folder) / "report.html"
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri(), timeout=0)
        page.evaluate(_PAINTED)
        loaded = time.perf_counter()
        page.evaluate(f"document.querySelector('th.number button').click(); {_PAINTED}")
        return {
            "MB": path.stat().st_size / 1e6,
            "s to the first paint": page.evaluate(
                "performance.getEntriesByType('paint')[0].startTime"
            )
            / 1000,
            "s to load": loaded - start,
            "s to sort": time.perf_counter() - loaded,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of cases that have masks")
    parser.add_argument("--cases", type=int, default=1000, help="how many the overview holds")
    arguments = parser.parse_args()
    cases = [case for case in find_cases(arguments.data).cases if case.label]
    drawing_cost(cases[0])  # loads the templates and the font
    seconds, sizes, pictures = zip(*map(drawing_cost, cases), strict=True)
    print(f"Viewer and picture: {median(seconds):.3f} CPU s, at most {max(sizes) / 1e6:.2f} MB")
    times = overview_times(list(pictures), arguments.cases)
    print(f"Overview of {arguments.cases}:", ", ".join(f"{v:.2f} {k}" for k, v in times.items()))


if __name__ == "__main__":
    main()
