"""Bringing scans from the scanner to BraTS's form. The heavy steps need the `scanner` extra."""

from .prepare import PrepareScans, refuse_skull

__all__ = ["PrepareScans", "refuse_skull"]
