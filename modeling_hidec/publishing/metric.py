"""Writes the metric as a folder for `evaluate.load`, from the package's own source."""

import os
from pathlib import Path

from hub_cards.authorship import CARD
from hub_cards.metric_card import metric_card
from modeling_hidec.manifest.bundling import bundle
from modeling_hidec.manifest.code import code_files
from modeling_hidec.storage.folders import OutputFolder

MODULE = "modeling_hidec.publishing.metric_script"
SCRIPT = "metric_script"
"""The name of `MODULE` in the metric's folder, by which `hidec push` knows such a folder."""


def export_metric(output: str | os.PathLike[str]) -> None:
    """Write the metric as one script, with a card."""
    [script] = bundle([MODULE], {SCRIPT: [""]}).values()
    with OutputFolder(output) as target, target.writing() as folder:
        for name in (SCRIPT, target.output.name):  # `evaluate` runs the script that is named like the folder.
            (folder / f"{name}.py").write_text(script, "utf-8")
        (folder / CARD).write_text(metric_card(), "utf-8")


def metric_files(folder: Path, repo_id: str) -> dict[str, Path]:
    """The files to push by name, with the script named like the repository. Empty if `folder` is not a metric's."""
    script = folder / f"{SCRIPT}.py"
    if not script.exists():
        return {}
    _, _, repo_name = repo_id.rpartition("/")
    return {f"{repo_name}.py": script} | {name: folder / name for name in code_files(folder, SCRIPT)}
