"""Ways of choosing the next experiment, as BoTorch acquisition functions on the unit cube of a design space."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so taking in a result never waits for BoTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
