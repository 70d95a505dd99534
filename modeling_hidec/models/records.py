"""What the models take and give: the types of `HierarchicalClassifier`'s methods."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor
from transformers.utils import ModelOutput

from constrained_generation.arrays import Bools, Floats, Ints
from modeling_hidec.evidence.lexicon import Bag
from modeling_hidec.evidence.masses import LetterMatches


@dataclass
class ClassifierOutput(ModelOutput):
    """
    Args:
        loss: The mean over the rows, when labels are given.
        nodes: `[rows, most answers]`: the answers' node numbers, best first, padded with -100. Not computed in
            training mode when labels are given.
        scores: `[rows, most answers]`: their scores, padded with 0.
        hidden_states: With `output_hidden_states`: the encoder's, each `[rows, length, hidden]`.
        logits: `[rows, nodes]`: in place of `nodes` and `scores`, from the `ForSequenceClassification` classes.
        sequences: With HiDEC's `output_attentions`: each row's sub-hierarchy sequence, as names and markers.
        attentions: Per decoder layer `[rows, heads, sequence, sequence]`: the masked self-attention.
        cross_attentions: Per decoder layer `[rows, heads, sequence, text length]`: the text-hierarchy attention.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    nodes: Tensor | None = None
    scores: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    sequences: list[list[str]] | None = None
    attentions: tuple[Tensor, ...] | None = None
    cross_attentions: tuple[Tensor, ...] | None = None


class TextInputs(NamedTuple):
    """The arguments of `forward` that stand for the texts."""

    input_ids: Tensor | None
    attention_mask: Tensor | None
    inputs_embeds: Tensor | None = None
    lexical_ids: Tensor | None = None
    encoder_states: Tensor | None = None


class EncodedBatch(NamedTuple):
    states: Tensor
    """`[rows, length, hidden]`"""
    mask: Tensor
    """`[rows, length]`, true for a token and false for padding."""
    bag: Bag | None = None
    """The texts for the lexical channel."""
    bag_values: Tensor | None = None
    """The bag's values again, where a gradient is wanted."""
    letters: LetterMatches = ()


class Links(NamedTuple):
    """Where in the taxonomy each candidate stands."""

    rows: Ints
    parents: Ints
    children: Ints
    """For `[END]`, the parent again."""


class CalibrationFeatures(NamedTuple):
    """The candidates that a model weighs on the way to some labels."""

    features: Floats
    """`[candidates, 6]`, in the order of `ScoreWeights`."""
    groups: Ints
    """On single-path data, the candidates of one group exclude each other."""
    targets: Floats
    """The right probability of each."""
    links: Links | None = None


class NodeTable(NamedTuple):
    """A parameter with a row for each node. Rows for other tokens may come before and after these."""

    weight: Tensor
    first_row: int = 0


class BiasCounts(NamedTuple):
    """Some biases of a model, and how often the training rows took the step that each stands for."""

    biases: Tensor
    """A view with an item per node, and perhaps one for the root."""
    taken: Ints
    """`[nodes + 1]`"""
    offered: Ints
    """`[nodes + 1]`: how often they could have taken it."""
    is_fitted: bool = True
    """Otherwise these biases start at 0."""


class BiasSample(NamedTuple):
    """The logits that some `BiasCounts` are added to, on a batch."""

    nodes: Ints
    logits: Floats
    truth: Bools
