"""The README.md of a taxonomy with its labelled rows."""

import json
from collections.abc import Mapping
from typing import Any

from huggingface_hub import DatasetCard, DatasetCardData

from hub_cards.authorship import stamp
from hub_cards.markdown import plain, table, taxonomy_section

SIZES = ["n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M"]


def dataset_card(facts: Mapping[str, Any], repo_id: str | None = None) -> str:
    """`facts` has `taxonomy`, `license`, `language`, and in `splits` counts of `rows`, `labels`, `unlabelled`."""
    splits, name = facts["splits"], repo_id.rpartition("/")[2] if repo_id else "Texts in a taxonomy"
    digits = len(str(sum(split["rows"] for split in splits.values())))
    files = [{"split": split, "path": f"{split}.parquet"} for split in splits]
    metadata = DatasetCardData(
        task_categories=["text-classification"],
        tags=["hidec", "hierarchical-classification", "taxonomy"],
        size_categories=SIZES[min(max(digits - 3, 0), len(SIZES) - 1)],
        license=facts["license"],
        language=facts["language"],
        configs=[{"config_name": "default", "data_files": files}],
    )
    rows = [(split, f"{n['rows']:,}", n["labels"] / n["rows"], f"{n['unlabelled']:,}") for split, n in splits.items()]
    sections = [
        f"# {plain(name)}",
        "Texts labelled with the nodes of a taxonomy. `text` is the text, `labels` holds the ids of its nodes, and "
        "`paths` their names from the top level down. A label implies its ancestors.",
        table(["Split", "Rows", "Labels per row", "Rows without a label"], rows),
        f"```python\nfrom datasets import load_dataset\n\ndata = load_dataset({json.dumps(repo_id or '.')})\n```",
        taxonomy_section(facts["taxonomy"]),
    ]
    return stamp(str(DatasetCard(f"---\n{metadata.to_yaml()}\n---\n\n" + "\n\n".join(sections))))
