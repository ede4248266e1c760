"""ONNX Runtime, with its telemetry off. Nothing else in glioseg imports it."""

import os
from pathlib import Path
from types import ModuleType
from typing import Any

_MAX_THREADS = 8  # our networks are too small to keep more busy


def import_onnxruntime() -> ModuleType:
    """Return ONNX Runtime, whose official builds send telemetry unless told before they load."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for a program that imported it before we did
    return onnxruntime


def open_session(graph: Path | bytes, threads: int | None = None) -> Any:
    """Return an `InferenceSession` on the CPU.

    Args:
        graph: an ONNX file, or its content.
        threads: how many compute one call; by default, `default_threads`.
    """
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
    options.log_severity_level = 3  # errors only
    # Inputs change their shape from call to call, so a memory plan is never used twice.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = False  # so that what it frees serves the other steps too
    # Threads that spin between calls would take the cores from reading and writing.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def default_threads() -> int:
    """Return `OMP_NUM_THREADS`, or else the cores that this process may use, up to eight."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked):
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_THREADS)
