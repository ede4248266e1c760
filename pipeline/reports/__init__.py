"""The HTML report and its pictures. Nothing here imports torch."""
