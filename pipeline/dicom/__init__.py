"""DICOM in and out. Everything here needs the `scanner` extra."""
