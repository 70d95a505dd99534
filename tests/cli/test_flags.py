"""The released flags and the ways to write them, which users' scripts rely on."""

import shlex

import pytest
from support import listed_flags

from modeling_hidec.cli import COMMANDS, build_parser
from modeling_hidec.cli.help_layout import FIRST_FLAGS

RELEASED_FLAGS = {
    "train": """
        --output --validation --taxonomy --language --text-column --format --encoding --delimiter
        --sheet --dataset-config --split --label-column --path-separator --label-separator
        --label-lists --skip-unknown --model --encoder --start-from --recipe --epochs --seed
        --single-path --no-single-path --max-tokens --batch-size --gradient-accumulation
        --learning-rate --decoder-learning-rate --label-learning-rate --frozen-share --weight-decay
        --patience --warm-start --no-warm-start --mixed-precision --word-vectors --config
        --overwrite --report-to --save-every --push-to-hub --quiet --private --revision
        --replace-card --license --text-language
    """,
    "predict": """
        --leaves-only --threshold --precision --min-score --max-depth --quiet --text --output
        --top-k --start --allow --block --explain --start-column --allow-column --block-column
        --text-column --format --encoding --delimiter --sheet --dataset-config --split
    """,
    "evaluate": """
        --leaves-only --threshold --precision --min-score --max-depth --quiet --json --per-label
        --report --text-column --format --encoding --delimiter --sheet --dataset-config --split
        --label-column --path-separator --label-separator --label-lists --skip-unknown
    """,
    "taxonomy": """
        --json --depth --output --form --language --encoding --sheet --delimiter --path-separator
        --id-column --name-column --parent-column --code-column --description-column --codes
    """,
    "calibrate": """
        --output --overwrite --quiet --text-column --format --encoding --delimiter --sheet
        --dataset-config --split --label-column --path-separator --label-separator --label-lists
        --skip-unknown
    """,
    "init": "--output --overwrite --quiet --encoder --language --license --text-language",
    "update": """
        --taxonomy --output --overwrite --quiet --mapping --examples --language --json --text-column
        --format --encoding --delimiter --sheet --dataset-config --split --label-column
        --path-separator --label-separator --label-lists --skip-unknown
    """,
    "export": "--output --overwrite --quiet --int8",
    "push": "--private --revision --replace-card --license --text-language",
    "dataset": """
        --output --validation --test --taxonomy --text-column --format --encoding --delimiter
        --sheet --dataset-config --split --label-column --path-separator --label-separator
        --label-lists --skip-unknown --license --text-language
    """,
    "metric": "--output",
}


def parse(command_line):
    return vars(build_parser().parse_args(shlex.split(command_line)))


def help_of(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        parse(f"{command} --help")
    assert stopped.value.code == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("command", RELEASED_FLAGS)
def test_no_released_flag_is_lost(command, capsys):
    assert set(RELEASED_FLAGS[command].split()) <= set(listed_flags(help_of(command, capsys)))


@pytest.mark.parametrize("command", FIRST_FLAGS)
def test_help_begins_with_the_flags_that_most_people_need_and_lists_each_flag_once(command, capsys):
    text = help_of(command, capsys)
    usage, _, _, most_used, *_ = text.split("\n\n")
    assert len(usage.splitlines()) == 1
    assert listed_flags(most_used) == FIRST_FLAGS[command].split()
    assert len(listed_flags(most_used)) <= 10
    assert len(listed_flags(text)) == len(set(listed_flags(text)))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_with_an_example_that_parses(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")  # Even a narrow terminal gets the example on one line.
    *_, heading, example = help_of(command, capsys).splitlines()
    program, arguments = example.split(maxsplit=1)
    assert (heading, program) == ("example:", "hidec")
    assert parse(arguments)["command"] == command


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {}),
        ("--warm-start", {"warm_start": True}),
        ("--no-warm-start --no-single-path", {"warm_start": False, "single_path": False}),
        ("--quiet", {"quiet": True}),
        ("--text-column a,b", {"text_column": "a,b"}),
        ("--text-column a,b --text-column c --text-column d", {"text_column": ["a,b", "c", "d"]}),
        ("--config beam-size=2 --config residual=True", {"config": {"beam_size": 2, "residual": True}}),
        ("--epoch 3 --over", {"epochs": 3, "overwrite": True}),
        ("--learning-rate=1e-4", {"learning_rate": 1e-4}),
        ("--sheet None", {"sheet": "None"}),
    ],
)
def test_flags_mean_the_same_before_and_after_the_file(flags, expected):
    always = {
        "command": "train",
        "data": ["rows.csv"],
        "output": "out",
        "validation": None,
        "taxonomy": None,
        "teacher": None,
        "unlabelled": None,
        "known": None,
        "abbreviations": None,
    }
    assert parse(f"train {flags} rows.csv --output out") == always | expected
    assert parse(f"train rows.csv --output out {flags}") == always | expected


@pytest.mark.parametrize("flags", ["--recipe slow", "--epochs many", "--config residual", "--sheet", "--no-quiet"])
def test_a_wrong_flag_is_named_and_gives_status_2(flags, capsys):
    with pytest.raises(SystemExit) as stopped:
        parse(f"train rows.csv --output out {flags}")
    assert stopped.value.code == 2
    *_, message = capsys.readouterr().err.splitlines()
    assert flags.split()[0] in message
