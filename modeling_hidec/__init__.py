"""Hierarchical text classification. Names load on first use, so importing this package does not import torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .auto import FlatConfig as FlatConfig
    from .auto import FlatForHierarchicalClassification as FlatForHierarchicalClassification
    from .auto import HiDecConfig as HiDecConfig
    from .auto import HiDecForHierarchicalClassification as HiDecForHierarchicalClassification
    from .evaluation.metrics import hierarchical_metrics as hierarchical_metrics
    from .evaluation.run import evaluate as evaluate
    from .loading import load as load
    from .training.run import train as train

_MODULES = {
    "FlatConfig": ".auto",
    "FlatForHierarchicalClassification": ".auto",
    "HiDecConfig": ".auto",
    "HiDecForHierarchicalClassification": ".auto",
    "evaluate": ".evaluation.run",
    "hierarchical_metrics": ".evaluation.metrics",
    "load": ".loading",
    "train": ".training.run",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
