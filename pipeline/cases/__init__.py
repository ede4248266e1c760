"""Finding, checking and splitting cases. Nothing here imports torch."""
