"""Seq2Tree's settings."""

from typing import Any, ClassVar

from transformers import T5Config

from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.models.configuration import HierarchicalConfig


class Seq2TreeConfig(HierarchicalConfig, T5Config):
    """Settings of `Seq2TreeForHierarchicalClassification`, beside those of its base classes.

    The decoder has a vocabulary of its own, whose size is `vocab_size`: three special tokens and one per label.

    Args:
        text_vocab_size: The size of the encoder's vocabulary.
        label_smoothing: The share of each target that is spread over the allowed tokens. The paper gives no value.
        most_labels: The most nodes in a generated sequence, ancestors included.
        constrained: Decode and train over the dynamic vocabulary. Without it, any token may follow any other, and an
            answer does not imply its ancestors.
        linearized: Write the labels depth first with POP. Without it and without the constraint, this is SGM-T5.
        paper_rule: Answer with the best sequence alone, and allow a second path on single-path data too. Set
            `threshold` to 0 with it to get the paper's answers.
    """

    model_type = "hidec-seq2tree"
    auto_classes: ClassVar[dict[str, str]] = {
        "AutoModel": "Seq2TreeForHierarchicalClassification",
        "AutoModelForSeq2SeqLM": "Seq2TreeForHierarchicalClassification",
        "AutoModelForSequenceClassification": "Seq2TreeForSequenceClassification",
    }

    text_vocab_size: int = 32128
    label_smoothing: float = 0.1
    most_labels: int = 64
    constrained: bool = True
    linearized: bool = True
    paper_rule: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        if self.constrained and not self.linearized:
            raise HidecError(
                "The constraint needs the depth-first sequence. With linearized off, turn constrained off."
            )
        super().__post_init__(**kwargs)

    @classmethod
    def room_for(cls, taxonomy: Taxonomy, gold: NodeSets, single_path: bool) -> dict[str, int]:
        return {"most_labels": max(taxonomy.depth, 2 * int(gold.counts().max()))}

    def move_to(self, taxonomy: Taxonomy) -> None:
        super().move_to(taxonomy)
        self.most_labels = max(self.most_labels, taxonomy.depth)

    @property
    def follows_paper(self) -> bool:
        return self.paper_rule

    @property
    def beam(self) -> int:
        return self.beam_size or 4

    @property
    def implies_ancestors(self) -> bool:
        return self.constrained

    @property
    def decides_one_path(self) -> bool:
        return self.single_path and self.constrained and not self.paper_rule

    @property
    def reads_words(self) -> bool:
        return self.lexical_tokens > 0 and self.decides_one_path
