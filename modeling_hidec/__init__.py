"""Hierarchical text classification. Names load on first use, so importing this package does not import torch."""

from typing import TYPE_CHECKING

from constrained_generation.lazy import lazy_getattr

if TYPE_CHECKING:
    from modeling_hidec.metrics.scores import hierarchical_metrics as hierarchical_metrics
    from modeling_hidec.models.flat.configuration import FlatConfig as FlatConfig
    from modeling_hidec.models.flat.model import FlatForHierarchicalClassification as FlatForHierarchicalClassification
    from modeling_hidec.models.hidec.configuration import HiDecConfig as HiDecConfig
    from modeling_hidec.models.hidec.model import (
        HiDecForHierarchicalClassification as HiDecForHierarchicalClassification,
    )
    from modeling_hidec.models.seq2tree.configuration import Seq2TreeConfig as Seq2TreeConfig
    from modeling_hidec.models.seq2tree.model import (
        Seq2TreeForHierarchicalClassification as Seq2TreeForHierarchicalClassification,
    )
    from modeling_hidec.publishing.pushing import push as push
    from modeling_hidec.storage.export import export_onnx as export_onnx
    from modeling_hidec.storage.loading import load as load
    from modeling_hidec.storage.runtime import OnnxClassifier as OnnxClassifier
    from modeling_hidec.tasks.audit.run import audit as audit
    from modeling_hidec.tasks.evaluate.run import evaluate as evaluate
    from modeling_hidec.tasks.predict.run import predict as predict
    from modeling_hidec.tasks.review.run import review as review
    from modeling_hidec.tasks.serve.run import serve as serve
    from modeling_hidec.training.estimator import HiDecClassifier as HiDecClassifier
    from modeling_hidec.training.recalibration import calibrate as calibrate
    from modeling_hidec.training.run import train as train
    from modeling_hidec.training.update.run import update as update
    from modeling_hidec.training.zero_shot import init as init

_MODULES = {
    "FlatConfig": ".models.auto",
    "FlatForHierarchicalClassification": ".models.auto",
    "HiDecClassifier": ".training.estimator",
    "HiDecConfig": ".models.auto",
    "HiDecForHierarchicalClassification": ".models.auto",
    "Seq2TreeConfig": ".models.auto",
    "Seq2TreeForHierarchicalClassification": ".models.auto",
    "OnnxClassifier": ".storage.runtime",
    "audit": ".tasks.audit.run",
    "calibrate": ".training.recalibration",
    "evaluate": ".tasks.evaluate.run",
    "export_onnx": ".storage.export",
    "hierarchical_metrics": ".metrics.scores",
    "init": ".training.zero_shot",
    "load": ".storage.loading",
    "predict": ".tasks.predict.run",
    "push": ".publishing.pushing",
    "review": ".tasks.review.run",
    "serve": ".tasks.serve.run",
    "train": ".training.run",
    "update": ".training.update.run",
}
__all__ = list(_MODULES)
__getattr__ = lazy_getattr(__name__, _MODULES)


def __dir__() -> list[str]:
    return sorted(__all__)
