"""The loop that asks for experiments, takes their results and keeps the record."""

import lazy_loader

# A worker that only calls oracles imports `attempts` from here, and should not have to load BoTorch for it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
