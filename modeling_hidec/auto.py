"""Registers the installed classes with the Auto classes and `pipeline`, which then prefer them to remote code."""

from transformers import AutoConfig, AutoModel
from transformers.pipelines import PIPELINE_REGISTRY

from .hidec_entry import (
    FlatConfig,
    FlatForHierarchicalClassification,
    HiDecConfig,
    HiDecForHierarchicalClassification,
    HierarchicalClassificationPipeline,
)
from .remote_code import TASK

__all__ = ["FlatConfig", "FlatForHierarchicalClassification", "HiDecConfig", "HiDecForHierarchicalClassification"]

MODELS = {"hidec": HiDecForHierarchicalClassification, "flat": FlatForHierarchicalClassification}

for _model in MODELS.values():
    AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    AutoModel.register(_model.config_class, _model, exist_ok=True)
PIPELINE_REGISTRY.register_pipeline(TASK, HierarchicalClassificationPipeline, pt_model=AutoModel, type="text")
