"""The hierarchical metrics as a module of the `evaluate` library."""

from typing import Any

import datasets
import evaluate

from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.metrics.scores import hierarchical_metrics

INPUTS = """
Args:
    predictions, references: For each row a list of labels. A label is a path such as "A > B", or an id or a name.
    taxonomy: A list of paths, or the content of a taxonomy.json. By default the tree that the labels spell.
    add_ancestors: Whether a predicted label implies its ancestors. True by default.
    per_label: Also score each label.
"""


class HierarchicalF1(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        labels = datasets.Sequence(datasets.Value("string"))
        return evaluate.MetricInfo(
            description="F1 and its hierarchical kin, in percent.",
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features({"predictions": labels, "references": labels}),
        )

    def _compute(
        self, predictions: list[list[str]], references: list[list[str]], taxonomy: Any = None, **options: Any
    ) -> dict[str, Any]:
        if taxonomy is None:
            taxonomy = sorted(set().union(*references, *predictions))
        if hasattr(taxonomy, "to_dict"):  # A `Taxonomy` of the installed package is another class than the one here.
            taxonomy = taxonomy.to_dict()
        tree = Taxonomy.from_dict(taxonomy) if isinstance(taxonomy, dict) else Taxonomy.from_paths(taxonomy)
        return hierarchical_metrics(tree, list(references), list(predictions), **options)
