"""Hierarchical text classification. Names load on first use, so importing this package does not import torch."""

from typing import TYPE_CHECKING

from constrained_generation.lazy import lazy_getattr

if TYPE_CHECKING:
    from .auto import FlatConfig as FlatConfig
    from .auto import FlatForHierarchicalClassification as FlatForHierarchicalClassification
    from .auto import HiDecConfig as HiDecConfig
    from .auto import HiDecForHierarchicalClassification as HiDecForHierarchicalClassification
    from .auto import Seq2TreeConfig as Seq2TreeConfig
    from .auto import Seq2TreeForHierarchicalClassification as Seq2TreeForHierarchicalClassification
    from .evaluation.metrics import hierarchical_metrics as hierarchical_metrics
    from .evaluation.recalibration import calibrate as calibrate
    from .evaluation.run import evaluate as evaluate
    from .export.runtime import OnnxClassifier as OnnxClassifier
    from .export.writing import export_onnx as export_onnx
    from .loading import load as load
    from .publishing.pushing import push as push
    from .training.run import train as train
    from .training.zero_shot import init as init
    from .updating.run import update as update

_MODULES = {
    "FlatConfig": ".auto",
    "FlatForHierarchicalClassification": ".auto",
    "HiDecConfig": ".auto",
    "HiDecForHierarchicalClassification": ".auto",
    "Seq2TreeConfig": ".auto",
    "Seq2TreeForHierarchicalClassification": ".auto",
    "OnnxClassifier": ".export.runtime",
    "calibrate": ".evaluation.recalibration",
    "evaluate": ".evaluation.run",
    "export_onnx": ".export.writing",
    "hierarchical_metrics": ".evaluation.metrics",
    "init": ".training.zero_shot",
    "load": ".loading",
    "push": ".publishing.pushing",
    "train": ".training.run",
    "update": ".updating.run",
}
__all__ = list(_MODULES)
__getattr__ = lazy_getattr(__name__, _MODULES)
