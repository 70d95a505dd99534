"""One self-contained HTML page about a model's mistakes."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any


def report_page(data: Mapping[str, Any]) -> str:
    """The page draws itself from `data`, which is only ever set as text. `evaluation/analysis.py` gives its fields."""
    page, style, script = (
        files(__package__).joinpath(f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
