"""The module that a checkpoint's `auto_map` and `custom_pipelines` name. It imports all the code they need."""

from .configuration_flat import FlatConfig
from .configuration_hidec import HiDecConfig
from .configuration_seq2tree import Seq2TreeConfig
from .endpoint_handler import EndpointHandler
from .modeling_flat import FlatForHierarchicalClassification
from .modeling_hidec import HiDecForHierarchicalClassification
from .modeling_seq2tree import Seq2TreeForHierarchicalClassification
from .pipeline import HierarchicalClassificationPipeline

__all__ = [
    "EndpointHandler",
    "FlatConfig",
    "FlatForHierarchicalClassification",
    "HiDecConfig",
    "HiDecForHierarchicalClassification",
    "HierarchicalClassificationPipeline",
    "Seq2TreeConfig",
    "Seq2TreeForHierarchicalClassification",
]
