"""Registers the installed classes with the Auto classes and `pipeline`, which then prefer them to remote code."""

import transformers
from transformers.pipelines import PIPELINE_REGISTRY

from .configuration_flat import FlatConfig as FlatConfig
from .configuration_hidec import HiDecConfig as HiDecConfig
from .configuration_seq2tree import Seq2TreeConfig as Seq2TreeConfig
from .modeling_flat import FlatForHierarchicalClassification
from .modeling_hidec import HiDecForHierarchicalClassification
from .modeling_seq2tree import Seq2TreeForHierarchicalClassification
from .pipeline import HierarchicalClassificationPipeline
from .remote_code import TASK

MODELS = {
    "hidec": HiDecForHierarchicalClassification,
    "seq2tree": Seq2TreeForHierarchicalClassification,
    "flat": FlatForHierarchicalClassification,
}

for _model in MODELS.values():
    transformers.AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    for _auto in _model.config_class.auto_classes:
        getattr(transformers, _auto).register(_model.config_class, _model, exist_ok=True)
PIPELINE_REGISTRY.register_pipeline(TASK, HierarchicalClassificationPipeline, transformers.AutoModel, type="text")
