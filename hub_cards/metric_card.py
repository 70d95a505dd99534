"""The README.md of the metric's folder, which the Hub keeps as a Space."""

import json

from huggingface_hub import SpaceCardData

from hub_cards.markdown import whole_card


def metric_card(repo_id: str | None = None) -> str:
    """The card's text. Without `repo_id`, its snippet loads the metric from a local folder."""
    metadata = SpaceCardData(
        title="Hierarchical F1",
        sdk="static",
        license="mit",
        tags=["evaluate", "metric"],
    )
    location = json.dumps(repo_id or "path/to/this/folder")
    text = f"""# Hierarchical F1

Micro- and macro-F1, their path-constrained forms, hierarchical precision, recall and F1, exact match and F1 per level,
in percent. The code is that of the hidec package.

```python
import evaluate

metric = evaluate.load({location})
metric.compute(references=[["Toys > Kites"]], predictions=[["Toys > Dolls"]])
```"""
    return whole_card(metadata, [text])
