"""A checkpoint's README.md, from recorded facts."""

import json
from collections.abc import Mapping
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from hub_cards.authorship import stamp
from hub_cards.markdown import plain, table, taxonomy_section

METRICS = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1", "exact_match": "Exact match"}
HIDEC = """@inproceedings{im2023hidec,
  title = {Hierarchical Text Classification as Sub-hierarchy Sequence Generation},
  author = {Im, SangHun and Kim, GiBaeg and Oh, Heung-Seon and Jo, Seongung and Kim, Dong Hwan},
  booktitle = {Proceedings of the AAAI Conference on Artificial Intelligence},
  year = {2023}
}"""
SEQ2TREE = """@inproceedings{yu2022seq2tree,
  title = {Constrained Sequence-to-Tree Generation for Hierarchical Text Classification},
  author = {Yu, Chao and Shen, Yi and Mao, Yue and Cai, Longjun},
  booktitle = {Proceedings of the 45th International ACM SIGIR Conference},
  year = {2022},
  doi = {10.1145/3477495.3531765}
}"""
METHODS = {
    "hidec": ("HiDEC", HIDEC),
    "seq2tree": ("Seq2Tree", SEQ2TREE),
    "flat": ("the flat baseline of HiDEC and Seq2Tree", f"{HIDEC}\n\n{SEQ2TREE}"),
}


def model_card(facts: Mapping[str, Any], repo_id: str | None = None) -> str:
    """
    Args:
        facts: `model` (a key of `METHODS`), `config`, `taxonomy` (see `taxonomy_section`), `training` (the record of
            the training, or empty), and `license`, `language` and `dataset`, each of which may be `None`.
        repo_id: Where the card is published. Without it, the snippet loads the current folder.
    """
    training, (method, citation) = facts["training"], METHODS[facts["model"]]
    name = repo_id.rpartition("/")[2] if repo_id else "Hierarchical text classifier"
    count = "one path" if facts["config"]["single_path"] else "any number of paths"
    sections = [
        f"# {plain(name)}",
        f"Puts a text into a taxonomy of {facts['taxonomy']['nodes']:,} nodes, with {count} per text. "
        f"The method is {method}, from the hidec package.",
        _usage(repo_id),
        taxonomy_section(facts["taxonomy"]),
        _scores(training),
        _settings(training),
        _limits(facts),
        f"## Citation\n\n```bibtex\n{citation}\n```",
    ]
    text = "\n\n".join(filter(None, sections))
    return stamp(str(ModelCard(f"---\n{_metadata(facts, name).to_yaml()}\n---\n\n{text}")))


def what_weights_reveal(config: Mapping[str, Any]) -> str:
    """What anyone who has a checkpoint can learn about its training texts. Empty if there were none."""
    if (config.get("calibration") or {}).get("status") == "zero-shot":
        return ""
    general = "Its weights can reveal whether a given text was among its training rows."
    if not config.get("lexical_size"):
        return general
    if config.get("lexical_pair_texts", 1) < 2:
        return (
            f"{general} They store the words and word pairs of even a single training text, so whole rows, names and "
            "numbers can be read back. A model trained anew with this release stores no such pair."
        )
    return (
        f"{general} They list the words of the training texts with their labels, and the word pairs that two or more "
        "texts share. A name, a number or a phrase that stands in several rows can be read back."
    )


def _metadata(facts: Mapping[str, Any], name: str) -> ModelCardData:
    scores, encoder = facts["training"].get("scores"), facts["training"].get("settings", {}).get("encoder", "")
    results = [
        EvalResult(
            task_type="text-classification",
            dataset_split="validation",
            metric_type=key,
            metric_name=title,
            metric_value=round(scores[key], 2),
            dataset_type=facts["dataset"] or "unpublished",
            dataset_name=facts["dataset"] or "Unpublished data",
        )
        for key, title in (METRICS if scores else {}).items()
    ]
    return ModelCardData(
        library_name="transformers",
        pipeline_tag="text-classification",
        tags=list(dict.fromkeys(["hidec", facts["model"], "hierarchical-classification", "taxonomy"])),
        base_model=encoder if "/" in encoder else None,  # A local folder is recorded by its last name alone.
        datasets=[facts["dataset"]] if facts["dataset"] else None,
        license=facts["license"],
        language=facts["language"],
        model_name=name if results else None,
        eval_results=results or None,
    )


def _usage(repo_id: str | None) -> str:
    where = json.dumps(repo_id or ".")
    return f"""## Usage

This needs torch and transformers 5.17 or later.{"" if repo_id else " Run it in the checkpoint's folder."}

```python
from transformers import pipeline

classify = pipeline("hierarchical-classification", model={where}, trust_remote_code=True)
answers = classify("A text to classify", top_k=3)
print(answers)
```

Each answer has an `id`, a `label`, a `path` and a `score`. Without `top_k` the model decides, and may give no label."""


def _scores(training: Mapping[str, Any]) -> str:
    if not (scores := training.get("scores")):
        return ""
    levels = [[row[key] for key in ("level", "precision", "recall", "f1", "support")] for row in scores["per_level"]]
    return "\n\n".join(
        [
            f"## Scores\n\nIn percent, on {scores['rows']:,} validation rows. A label counts with its ancestors.",
            table(list(METRICS.values()), [[scores[key] for key in METRICS]]),
            table(["Level", "Precision", "Recall", "F1", "Support"], levels),
        ]
    )


def _settings(training: Mapping[str, Any]) -> str:
    if not training:
        return ""
    rows = {"training rows": f"{training['data']['training_rows']:,}", "saved epoch": training["best_epoch"]}
    rows |= {
        name.replace("_", " "): str(value) for name, value in training["settings"].items() if value not in (None, {})
    }
    return f"## Training\n\n{table(['Setting', 'Value'], rows.items())}"


def _calibration(calibration: Mapping[str, Any]) -> str:
    if calibration.get("status") == "fitted":
        return f"Its scores were calibrated on {calibration['rows']:,} rows, and hold only for texts like those."
    causes = {"zero-shot": ": it was made from the labels' names alone", "stale": ": it has changed since they were"}
    return f"Its scores are not calibrated{causes.get(calibration.get('status', ''), ' probabilities')}."


def _limits(facts: Mapping[str, Any]) -> str:
    training = facts["training"]
    unseen = training.get("data", {}).get("nodes_without_examples")
    limits = [
        f"Its encoder reads only the first {facts['config']['max_tokens']} tokens of a text.",
        "It knows only this taxonomy, and may give a confident answer to a text that fits nowhere in it.",
        _calibration(facts["config"].get("calibration") or {}),
        "The validation rows also chose the epoch and the threshold, so new data may score lower."
        if training.get("scores")
        else "No validation scores are recorded for these weights.",
        f"Nodes without a training example: {unseen:,}." if unseen else "",
    ]
    return "## Limits\n\n" + "\n".join(f"- {limit}" for limit in limits if limit)
