"""Hierarchical text classification. Names load on first use, so importing this package does not import torch."""

from typing import TYPE_CHECKING

from constrained_generation.lazy import lazy_getattr

if TYPE_CHECKING:
    from modeling_hidec.checkpoint.auto import FlatConfig as FlatConfig
    from modeling_hidec.checkpoint.auto import FlatForHierarchicalClassification as FlatForHierarchicalClassification
    from modeling_hidec.checkpoint.auto import HiDecConfig as HiDecConfig
    from modeling_hidec.checkpoint.auto import HiDecForHierarchicalClassification as HiDecForHierarchicalClassification
    from modeling_hidec.checkpoint.auto import Seq2TreeConfig as Seq2TreeConfig
    from modeling_hidec.checkpoint.auto import (
        Seq2TreeForHierarchicalClassification as Seq2TreeForHierarchicalClassification,
    )
    from modeling_hidec.checkpoint.loading import load as load
    from modeling_hidec.evaluation.metrics import hierarchical_metrics as hierarchical_metrics
    from modeling_hidec.evaluation.run import evaluate as evaluate
    from modeling_hidec.export.runtime import OnnxClassifier as OnnxClassifier
    from modeling_hidec.export.writing import export_onnx as export_onnx
    from modeling_hidec.prediction.run import predict as predict
    from modeling_hidec.publishing.pushing import push as push
    from modeling_hidec.reviewing.audit import audit as audit
    from modeling_hidec.reviewing.review import review as review
    from modeling_hidec.serving.run import serve as serve
    from modeling_hidec.training.estimator import HiDecClassifier as HiDecClassifier
    from modeling_hidec.training.recalibration import calibrate as calibrate
    from modeling_hidec.training.run import train as train
    from modeling_hidec.training.zero_shot import init as init
    from modeling_hidec.updating.run import update as update

_MODULES = {
    "FlatConfig": ".checkpoint.auto",
    "FlatForHierarchicalClassification": ".checkpoint.auto",
    "HiDecClassifier": ".training.estimator",
    "HiDecConfig": ".checkpoint.auto",
    "HiDecForHierarchicalClassification": ".checkpoint.auto",
    "Seq2TreeConfig": ".checkpoint.auto",
    "Seq2TreeForHierarchicalClassification": ".checkpoint.auto",
    "OnnxClassifier": ".export.runtime",
    "audit": ".reviewing.audit",
    "calibrate": ".training.recalibration",
    "evaluate": ".evaluation.run",
    "export_onnx": ".export.writing",
    "hierarchical_metrics": ".evaluation.metrics",
    "init": ".training.zero_shot",
    "load": ".checkpoint.loading",
    "predict": ".prediction.run",
    "push": ".publishing.pushing",
    "review": ".reviewing.review",
    "serve": ".serving.run",
    "train": ".training.run",
    "update": ".updating.run",
}
__all__ = list(_MODULES)
__getattr__ = lazy_getattr(__name__, _MODULES)


def __dir__() -> list[str]:
    return sorted(__all__)
