"""HiDEC's settings."""

from typing import ClassVar

from modeling_hidec.models.encoders.configuration import EncoderClassifierConfig


class HiDecConfig(EncoderClassifierConfig):
    """Settings of `HiDecForHierarchicalClassification`, beside those of its base classes.

    Args:
        decoder_layers: Attentive layers. With 0, labels are scored against the pooled text alone.
        decoder_heads: Heads of both attentions.
        feed_forward_ratio: The feed-forward network's width, in multiples of the encoder's.
        decoder_dropout: Dropout behind each attention and feed-forward network.
        embedding_dropout: Dropout on the embedded sub-hierarchy sequence.
        residual: Add residual connections, which the paper leaves out.
        hierarchy_mask: Let a node see only its ancestors. Without it, it sees every node that is not deeper.
        level_embedding: Add each token's level to its embedding.
        label_bias: Give each node a bias as a child and one for its `[END]`.
        paper_rule: Follow only the children whose conditional probability reaches 0.5, or on single-path data the
            likeliest. Set `threshold` to 0 with it to get the paper's answers.
        label_spread: The standard deviation of the initial label and level vectors. By default `hidden ** -0.5`.
    """

    model_type = "hidec"
    auto_classes: ClassVar[dict[str, str]] = {
        "AutoModel": "HiDecForHierarchicalClassification",
        "AutoModelForSequenceClassification": "HiDecForSequenceClassification",
    }

    decoder_layers: int = 1
    decoder_heads: int = 2
    feed_forward_ratio: int = 2
    decoder_dropout: float = 0.1
    embedding_dropout: float = 0.1
    residual: bool = False
    hierarchy_mask: bool = True
    level_embedding: bool = True
    label_bias: bool = True
    paper_rule: bool = False
    label_spread: float | None = None

    @property
    def follows_paper(self) -> bool:
        return self.paper_rule

    @property
    def fits_score_weights(self) -> bool:
        return not self.paper_rule

    @property
    def reads_words(self) -> bool:
        return self.lexical_tokens > 0
