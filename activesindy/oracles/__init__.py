"""Oracles: things that run an experiment and return its readings."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so that only a `Simulator` waits for PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
