"""Writes reference.md from the signatures, docstrings and argument parsers. Run it with `make reference`."""

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import constrained_generation
import modeling_hidec
from modeling_hidec.cli import COMMANDS

PAGE = Path(__file__).with_name("reference.md")
FORMATS = Path(__file__).with_name("reference_formats.txt")
"""The keys, columns and files that no signature shows."""
MODEL_METHODS = (
    *("predict", "tokenize", "prepare", "collate", "compute_metrics", "is_calibrated"),
    *("from_encoder", "save_pretrained", "push_to_hub"),
)
SEQ2TREE_METHODS = ("from_encoder", "generate", "parse")

INTRODUCTION = """# Reference

Every [command and flag](#commands), the public names of [`modeling_hidec`](#modeling_hidec) and
[`constrained_generation`](#constrained_generation), and the [formats](#formats) of answers, sheets, metrics and files.
`make reference` writes this page from the code.

## Commands

A flag may be shortened as long as it stays unambiguous. `hidec --version` prints the version. Results go to standard
output, and progress and warnings to standard error. The exit status is 0 for success, 2 for a mistake in the command
or its files, 130 after Ctrl-C, and 141 if the reader of the output closes it."""

PYTHON_INTRODUCTION = """## `modeling_hidec`

The `**options` of `train`, `init`, `calibrate`, `update`, `predict`, `evaluate`, `review`, `audit` and `push` are flags
of the command of that name, with underscores: `--text-column title` is `text_column="title"`, and `--no-warm-start`
is `warm_start=False`."""


def reference_page() -> str:
    taxonomy = constrained_generation.Taxonomy
    taxonomy_members = [name for name in vars(taxonomy) if not name.startswith("_")]
    blocks = [
        INTRODUCTION,
        *command_blocks(),
        PYTHON_INTRODUCTION,
        public_names(modeling_hidec),
        "### Methods of a model",
        "All three model types have these. `OnnxClassifier` has `predict` and `tokenize`.",
        members(modeling_hidec.HiDecForHierarchicalClassification, MODEL_METHODS),
        "A model also has its `taxonomy` and its `tokenizer`. Calling it returns `nodes` and `scores`, each\n"
        "`[rows, most answers]` and padded with -100, and with `labels` a `loss`. Its `forward` takes:",
        table("Argument", arguments(modeling_hidec.HiDecForHierarchicalClassification.forward)),
        "### Settings of the configs",
        "Give them to `from_encoder`, or to `hidec train` as `--config NAME=VALUE`. Training fills in what it fits.",
        *config_blocks(),
        "### Methods of Seq2Tree",
        members(modeling_hidec.Seq2TreeForHierarchicalClassification, SEQ2TREE_METHODS),
        "## `constrained_generation`",
        public_names(constrained_generation),
        "### Methods and properties of `Taxonomy`",
        "`ids`, `names`, `descriptions`, `codes` and `synonyms` are tuples with one item per node. `len(taxonomy)`\n"
        "counts the nodes, and `root` is the number of the node above the top level. The `**options` of `from_file`\n"
        "are the reading flags of [`hidec taxonomy`](#hidec-taxonomy).",
        members(taxonomy, taxonomy_members),
        "### Methods of `TaxonomyLogitsProcessor`",
        members(constrained_generation.TaxonomyLogitsProcessor, ["parse"]),
        FORMATS.read_text("utf-8").strip(),
    ]
    return "\n\n".join(blocks) + "\n"


def command_blocks() -> list[str]:
    """An optional flag that means the same in several commands is described only under the first."""
    blocks = []
    described = set()
    for name, command in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        command.add_arguments(parser)
        rows = []
        repeated = []
        for action in parser._actions:  # argparse has no public list of a parser's arguments.
            row = (usage(action), meaning(action))
            if action.option_strings and not action.required and row in described:
                repeated += [f"`{flag}`" for flag in action.option_strings]
            else:
                rows.append(row)
                described.add(row)
        blocks += [f"### `hidec {name}`", command.__doc__, f"```text\n{command.EXAMPLE}\n```", table("Argument", rows)]
        if repeated:
            blocks.append(f"Also, as above: {', '.join(repeated)}.")
    return blocks


def usage(action: argparse.Action) -> str:
    if not action.option_strings:
        return f"[{action.metavar}]" if action.nargs == "?" else str(action.metavar)
    flags = ", ".join(action.option_strings)
    if action.nargs == 0:
        return flags
    if action.choices:
        return f"{flags} {'|'.join(action.choices)}"
    return f"{flags} {action.metavar or action.dest.upper()}"


def meaning(action: argparse.Action) -> str:
    text = (action.help or "").replace("%%", "%")
    if action.option_strings and action.required:
        text += " (required)"
    return text


def public_names(package: ModuleType) -> str:
    rows = []
    for name in sorted(package.__all__, key=lambda name: (name[0].isupper(), name)):  # Functions first.
        value = getattr(package, name)
        is_pretrained = hasattr(value, "from_pretrained")  # Models and configs are loaded, and not constructed.
        if not inspect.isclass(value):
            call = name + parameters(value)
        elif "__init__" in vars(value) and not is_pretrained:
            call = name + parameters(value.__init__)
        else:
            call = name
        rows.append((call, summary(value) if is_pretrained else description(value)))
    return table("Name", rows)


def members(kind: type, names: Sequence[str]) -> str:
    rows = []
    for name in names:
        member = getattr(kind, name)
        call = name + parameters(member) if callable(member) else name
        rows.append((call, description(member)))
    return table("Name", rows)


def parameters(function: Callable[..., Any]) -> str:
    """As the source has them, without types. `inspect.signature` would spell out all of `**options`."""
    code = inspect.unwrap(function).__code__
    declared = inspect.getargs(code)
    shown = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name != "self" and name in (*declared.args, declared.varargs):
            shown.append(parameter.replace(annotation=parameter.empty))
    if declared.varkw:
        shown.append(inspect.Parameter(declared.varkw, inspect.Parameter.VAR_KEYWORD))
    return str(inspect.Signature(shown))


def summary(value: Any) -> str:
    """The first paragraph of the docstring."""
    paragraph, _, _ = (inspect.getdoc(value) or "").partition("\n\n")
    return " ".join(paragraph.split())


def arguments(value: Any) -> list[tuple[str, str]]:
    """The names under the docstring's `Args` and `Attributes`, with their meanings. `Keyword Args` are flags."""
    sections = re.findall(r"^(?:Args|Attributes):\n((?: +.*\n?)+)", inspect.getdoc(value) or "", re.MULTILINE)
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", "".join(sections), re.MULTILINE)
    return [(name, " ".join(text.split())) for name, text in entries]


def description(value: Any) -> str:
    """The summary, and a line for each documented argument."""
    return "<br>".join([summary(value), *(f"`{name}`: {text}" for name, text in arguments(value))])


def config_blocks() -> list[str]:
    """A table for each class that adds settings, the shared ones first."""
    configs = [modeling_hidec.HiDecConfig, modeling_hidec.FlatConfig, modeling_hidec.Seq2TreeConfig]
    classes = dict.fromkeys(base for config in configs for base in reversed(config.__mro__))
    own = [kind for kind in classes if kind.__module__.startswith("modeling_hidec.")]
    return [table(f"`{kind.__name__}`", arguments(kind)) for kind in own]


def table(title: str, rows: list[tuple[str, str]]) -> str:
    lines = [f"| {title} | Meaning |", "|---|---|"]
    for name, text in rows:
        cells = [cell.replace("|", "\\|") for cell in (f"`{name}`", text)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference_page(), "utf-8")
