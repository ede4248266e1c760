"""What the transforms and the pipeline both stand on. Nothing here imports torch or MONAI."""
