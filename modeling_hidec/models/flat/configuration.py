"""The flat baseline's settings."""

from typing import ClassVar

from modeling_hidec.models.encoders.configuration import EncoderClassifierConfig


class FlatConfig(EncoderClassifierConfig):
    """Settings of `FlatForHierarchicalClassification`, beside those of its base classes.

    Args:
        ancestor_repair: Make answers whole paths. Without it each node is decided alone, by the threshold, and an
            answer does not imply its ancestors.
    """

    model_type = "hidec-flat"
    auto_classes: ClassVar[dict[str, str]] = {
        "AutoModel": "FlatForHierarchicalClassification",
        "AutoModelForSequenceClassification": "FlatForSequenceClassification",
    }
    scores_every_node: ClassVar[bool] = True

    ancestor_repair: bool = True

    @property
    def implies_ancestors(self) -> bool:
        return self.ancestor_repair
