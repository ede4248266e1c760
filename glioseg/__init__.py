"""Brain-tumour segmentation from MRI, as MONAI bundles. Research software, not a medical device."""

import lazy_loader

__version__ = "0.2.0"

# Names load on first use, so that importing glioseg imports neither torch nor MONAI.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
