"""Writes the metric as a folder for `evaluate.load`, from the package's own source."""

import os
from pathlib import Path

from hub_cards.metric_card import metric_card
from hub_cards.uploading import CARD
from modeling_hidec.manifest.code import flat_name, flat_sources, saved_sources
from modeling_hidec.storage.folders import OutputFolder

MODULE = "modeling_hidec.publishing.metric_script"
SCRIPT = "metric_script"
"""The name of `MODULE` in the metric's folder, by which `hidec push` knows such a folder."""


def export_metric(output: str | os.PathLike[str]) -> None:
    """Write the metric's script, the modules that it imports, and a card."""
    modules = flat_sources(MODULE)
    script = modules.pop(flat_name(MODULE))
    # `evaluate` fetches only the files that the script itself imports, so it must import every one.
    script += "\n\n"
    for name in modules:
        script += f"from .{name} import __doc__ as _\n"
    with OutputFolder(output) as target, target.writing() as folder:
        # `evaluate` runs the script that is named like the folder.
        sources = {target.output.name: script, SCRIPT: script, **modules}
        for name, source in sources.items():
            (folder / f"{name}.py").write_text(source, "utf-8")
        (folder / CARD).write_text(metric_card(), "utf-8")


def metric_files(folder: Path, repo_id: str) -> dict[str, Path]:
    """The files to push by name, with the script named like the repository. Empty if `folder` is not a metric's."""
    script = folder / f"{SCRIPT}.py"
    if not script.exists():
        return {}
    _, _, repo_name = repo_id.rpartition("/")
    files = {f"{repo_name}.py": script}
    for name in saved_sources(folder, SCRIPT):
        files[f"{name}.py"] = folder / f"{name}.py"
    return files
