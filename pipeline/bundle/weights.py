"""Moved to glioseg.pipeline.weights and glioseg.pipeline.bundle.trained."""

from glioseg.pipeline.bundle.trained import trained_network  # noqa: F401
from glioseg.pipeline.weights import *  # noqa: F403
