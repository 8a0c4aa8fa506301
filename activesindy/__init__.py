"""Find the differential equations of a rig or simulator in as few experiments as possible."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so fitting a file never waits for BoTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
