"""How much data say about the coefficients of a library, and where they say it."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so an entropy never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
