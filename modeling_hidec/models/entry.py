"""The module that a checkpoint's `auto_map` and `custom_pipelines` name. It imports all the code they need."""

from modeling_hidec.models.flat.configuration import FlatConfig
from modeling_hidec.models.flat.model import FlatForHierarchicalClassification
from modeling_hidec.models.hidec.configuration import HiDecConfig
from modeling_hidec.models.hidec.model import HiDecForHierarchicalClassification
from modeling_hidec.models.pipeline import HierarchicalClassificationPipeline
from modeling_hidec.models.seq2tree.configuration import Seq2TreeConfig
from modeling_hidec.models.seq2tree.model import Seq2TreeForHierarchicalClassification
from modeling_hidec.models.sequence_classification import (
    FlatForSequenceClassification,
    HiDecForSequenceClassification,
    Seq2TreeForSequenceClassification,
)

__all__ = [
    "FlatConfig",
    "FlatForHierarchicalClassification",
    "FlatForSequenceClassification",
    "HiDecConfig",
    "HiDecForHierarchicalClassification",
    "HiDecForSequenceClassification",
    "HierarchicalClassificationPipeline",
    "Seq2TreeConfig",
    "Seq2TreeForHierarchicalClassification",
    "Seq2TreeForSequenceClassification",
]
