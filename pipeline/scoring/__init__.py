"""Scoring masks as BraTS does. Nothing here imports torch."""
