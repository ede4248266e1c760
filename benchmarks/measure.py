"""Timing a process, and laying out inputs and results."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from glioseg import find_cases

PEERS = Path(__file__).parent / "peers"


class Row(NamedTuple):
    name: str
    peer: float
    ours: float
    higher_is_better: bool = False

    def __str__(self) -> str:
        ratio = "" if self.higher_is_better else f"{self.peer / self.ours:.1f}x"
        return f"| {self.name} | {self.peer:.3g} | {self.ours:.3g} | {ratio} |"


@dataclass(frozen=True)
class Process:
    started: float
    seconds: float
    peak_gb: float


def run_python(*arguments: object, **environment: str) -> Process:
    started = time.time()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed:\n{output.decode()}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Process(started, time.time() - started, usage.ru_maxrss * unit / 1e9)


def repeated(data: Path, count: int, folder: Path) -> Path:
    """Make `count` cases of links, going round the cases in `data`."""
    for number, case in zip(range(count), cycle(find_cases(data).cases)):
        name = f"case{number:04}"
        (folder / name).mkdir(parents=True)
        for role, path in zip((*case.sequences, "seg"), case.files, strict=False):
            (folder / name / f"{name}_{role}.nii.gz").symlink_to(path)
    return folder
