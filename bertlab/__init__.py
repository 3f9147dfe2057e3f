"""Inspect BERT's internals. The import is fast: torch loads on first use of a name that needs it."""

import lazy_loader

# The public names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
