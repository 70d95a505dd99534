"""Writes the metric as a folder for `evaluate.load`, from the package's own source."""

import os
from pathlib import Path

from hub_cards.metric_card import metric_card
from hub_cards.uploading import CARD

from ..output_folder import OutputFolder
from ..remote_code import flat_sources

SCRIPT = "metric_script"


def export_metric(output: str | os.PathLike[str]) -> None:
    """`evaluate` runs the script that is named like the folder, and fetches only the files that it imports itself."""
    sources = flat_sources(SCRIPT, Path(__file__).parents[1] / "evaluation")
    imports = "".join(f"from .{name} import __doc__ as _\n" for name in sources if name != SCRIPT)
    with OutputFolder(output) as target, target.writing() as folder:
        for name, source in sources.items():
            (folder / f"{name}.py").write_text(source + f"\n\n{imports}" * (name == SCRIPT), "utf-8")
        (folder / CARD).write_text(metric_card(), "utf-8")
        script = folder / f"{Path(output).resolve().name}.py"
        if not script.exists():
            script.write_bytes((folder / f"{SCRIPT}.py").read_bytes())


def metric_files(folder: Path, repo_id: str) -> dict[str, Path]:
    """The files to push by name, with the script named like the repository. Empty if `folder` is not a metric's."""
    if not (folder / f"{SCRIPT}.py").exists():
        return {}
    files = {f"{name}.py": folder / f"{name}.py" for name in flat_sources(SCRIPT, folder)}
    return {f"{repo_id.rpartition('/')[2]}.py": folder / f"{SCRIPT}.py"} | files
