"""One self-contained HTML page about a model's mistakes."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any


def report_page(data: Mapping[str, Any]) -> str:
    """The page's HTML. `modeling_hidec/tasks/evaluate/analysis.py` gives the fields of `data`.

    The page's script draws everything from `data`, and inserts it only as text, never as HTML.
    """
    script = _read_asset("report.js")
    script_digest = hashlib.sha256(script.encode()).digest()  # For the content security policy.
    data_json = json.dumps(data, separators=(",", ":"))
    return Template(_read_asset("report.html")).substitute(
        style=_read_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(script_digest).decode(),
        data=data_json.replace("<", "\\u003c"),  # So that no text can close the script element.
    )


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
