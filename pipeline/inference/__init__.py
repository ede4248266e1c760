"""Running a network over cases, and the folder of masks that results."""
