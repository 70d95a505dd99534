"""Lays out a command's help: a short usage line, the flags that most people need, and then the groups of the rest."""

import argparse

FIRST_FLAGS = {
    "train": "--output --text-column --label-column --taxonomy --validation --recipe --encoder --start-from --known "
    "--overwrite",
    "predict": "--output --text --text-column --automate --into --rules --top-k --known --explain",
    "evaluate": "--report --against --automate --per-label --json --text-column --label-column",
    "review": "--output --rows --random --examples --text-column",
    "audit": "--output --rows --taxonomy --text-column --label-column",
    "taxonomy": "--depth --output --sheet --language --branch",
    "calibrate": "--output --overwrite --text-column --label-column",
    "init": "--output --unlabelled --known --abbreviations --language --encoder --overwrite",
    "update": "--taxonomy --output --mapping --examples --overwrite",
    "dataset": "--output --text-column --label-column --taxonomy --sheet",
}
"""At most ten a command, in this order. A command with few flags needs no entry."""


def lay_out_help(parser: argparse.ArgumentParser, command: str) -> None:
    """Call this after all arguments are added. It changes nothing in how they are parsed."""
    # argparse has no public way to list a parser's arguments or to order its groups.
    positionals, ungrouped, *_ = groups = parser._action_groups
    required = [action for action in parser._actions if action.option_strings and action.required]
    words = [*map(_spelled, positionals._group_actions + required), "[options]"]
    parser.usage = f"%(prog)s {' '.join(words)}"
    if command not in FIRST_FLAGS:
        return

    first = [parser._option_string_actions[flag] for flag in FIRST_FLAGS[command].split()]
    for group in groups:
        group._group_actions = [action for action in group._group_actions if action not in first]
    most_used = parser.add_argument_group("most used")
    most_used._group_actions = first
    ungrouped.title = "other options"
    groups.insert(1, groups.pop())


def _spelled(action: argparse.Action) -> str:
    name = " ".join([*action.option_strings[:1], str(action.metavar or action.dest.upper())])
    if action.nargs == "?":
        return f"[{name}]"
    return f"{name}..." if action.nargs == "+" else name
