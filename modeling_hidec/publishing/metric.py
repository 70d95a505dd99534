"""Writes the metric as a folder for `evaluate.load`, from the package's own source."""

import os
from pathlib import Path

from hub_cards.metric_card import metric_card
from hub_cards.uploading import CARD
from modeling_hidec.models.storage.remote_code import flat_name, flat_sources, saved_sources
from modeling_hidec.outputs.folders import OutputFolder

MODULE = "modeling_hidec.evaluation.metric_script"
SCRIPT = "metric_script"
"""That module's name in the folder."""


def export_metric(output: str | os.PathLike[str]) -> None:
    """`evaluate` runs the script that is named like the folder, and fetches only the files that it imports itself."""
    sources = flat_sources(MODULE)
    script = sources.pop(flat_name(MODULE))
    script += "\n\n" + "".join(f"from .{name} import __doc__ as _\n" for name in sources)
    with OutputFolder(output) as target, target.writing() as folder:
        for name, source in {target.output.name: script, SCRIPT: script, **sources}.items():
            (folder / f"{name}.py").write_text(source, "utf-8")
        (folder / CARD).write_text(metric_card(), "utf-8")


def metric_files(folder: Path, repo_id: str) -> dict[str, Path]:
    """The files to push by name, with the script named like the repository. Empty if `folder` is not a metric's."""
    if not (folder / f"{SCRIPT}.py").exists():
        return {}
    files = {f"{name}.py": folder / f"{name}.py" for name in saved_sources(folder, SCRIPT)}
    return {f"{repo_id.rpartition('/')[2]}.py": folder / f"{SCRIPT}.py"} | files
