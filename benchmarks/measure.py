"""Timing a process, and laying out inputs and results."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from glioseg import find_cases

PEERS = Path(__file__).parent / "peers"
# A process's peak memory starts at its parent's, so a small parent stands in for this large one.
_METER = """
import resource, subprocess, sys, time
started = time.time()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(started, time.time(), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Row(NamedTuple):
    name: str
    first: float
    second: float
    with_ratio: bool = True

    def __str__(self) -> str:
        ratio = f"{self.first / self.second:.1f}x" if self.with_ratio else ""
        return f"| {self.name} | {self.first:.3g} | {self.second:.3g} | {ratio} |"


@dataclass(frozen=True)
class Process:
    started: float
    seconds: float
    peak_gb: float


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_python(*arguments: object, **environment: str) -> Process:
    command = [sys.executable, "-c", _METER, sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{arguments} failed:\n{result.stderr}")
    started, ended, peak = map(float, result.stdout.split())
    return Process(started, ended - started, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def repeated(data: Path, count: int, folder: Path) -> Path:
    """Make `count` cases of links, going round the cases in `data`."""
    for number, case in zip(range(count), cycle(find_cases(data).cases)):
        name = f"case{number:04}"
        (folder / name).mkdir(parents=True)
        for role, path in zip((*case.sequences, "seg"), case.files, strict=False):
            (folder / name / f"{name}_{role}.nii.gz").symlink_to(path)
    return folder
