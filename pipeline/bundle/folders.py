"""Moved to glioseg.pipeline.model_folders."""

from glioseg.pipeline.model_folders import *  # noqa: F403
