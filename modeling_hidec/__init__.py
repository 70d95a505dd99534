"""Hierarchical text classification. The names in `__init__.pyi` load on first use, so this does not import torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
