"""The shipped MONAI bundles, one a folder."""
