"""Registers the installed classes with the Auto classes and `pipeline`, which then prefer them to remote code."""

import sys

import transformers
from transformers.pipelines import PIPELINE_REGISTRY

from modeling_hidec.manifest.code import TASK
from modeling_hidec.models.flat.configuration import FlatConfig as FlatConfig
from modeling_hidec.models.flat.model import FlatForHierarchicalClassification
from modeling_hidec.models.hidec.configuration import HiDecConfig as HiDecConfig
from modeling_hidec.models.hidec.model import HiDecForHierarchicalClassification
from modeling_hidec.models.pipeline import HierarchicalClassificationPipeline
from modeling_hidec.models.seq2tree.configuration import Seq2TreeConfig as Seq2TreeConfig
from modeling_hidec.models.seq2tree.model import Seq2TreeForHierarchicalClassification

MODELS = {
    "hidec": HiDecForHierarchicalClassification,
    "seq2tree": Seq2TreeForHierarchicalClassification,
    "flat": FlatForHierarchicalClassification,
}

for _model in MODELS.values():
    transformers.AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    for _auto, _name in _model.config_class.auto_classes.items():
        _class = getattr(sys.modules[_model.__module__], _name)
        getattr(transformers, _auto).register(_model.config_class, _class, exist_ok=True)
PIPELINE_REGISTRY.register_pipeline(TASK, HierarchicalClassificationPipeline, transformers.AutoModel, type="text")
