"""docs/reference.md is current and whole, and Python's own help shows the public interface."""

import inspect
import pydoc
import re
import runpy
from pathlib import Path

import pytest
from support import CHECKOUT, listed_flags

import constrained_generation
import modeling_hidec
from modeling_hidec.cli import COMMANDS, main
from modeling_hidec.cli.taxonomy_flags import TAXONOMY_FLAGS

PAGE = (CHECKOUT / "docs" / "reference.md").read_text("utf-8")
PACKAGES = [constrained_generation, modeling_hidec]
NOT_KEYWORDS = {"--public", "--help", "--json", "--language", "--no-single-path", "--no-warm-start"}
NOT_KEYWORDS |= set(TAXONOMY_FLAGS.values())  # Python passes `Taxonomy.from_file(file, ...)` instead.


def flags_of(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    return set(listed_flags(capsys.readouterr().out))


def section(heading):
    _, _, rest = PAGE.partition(f"# {heading}\n")
    text, _, _ = rest.partition("\n#")
    return text


def test_the_page_is_current():
    script = runpy.run_path(str(CHECKOUT / "docs" / "make_reference.py"))
    assert script["reference_page"]() == PAGE, "Run `make reference`."


def test_each_name_in_the_formats_is_in_the_source():
    """That part of the page is not made from the code, so a renamed key or column would otherwise stay on it."""
    files = [file for package in PACKAGES for file in Path(package.__file__).parent.rglob("*.py")]
    source = "".join(file.read_text("utf-8") for file in files)
    _, _, formats = PAGE.partition("### Answers")
    ours, _, _ = formats.partition("### In transformers")
    for name in re.findall(r"`([a-z_]+)(?:\.\w+)*`", ours):
        assert name.removeprefix("predicted_").removeprefix("c_").removesuffix("_all_labels") in source, name


def test_everything_has_a_description():
    assert not re.findall(r"^\| (.*) \|  \|$", PAGE, re.MULTILINE)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_section_has_exactly_its_flags(command, capsys):
    quoted = " ".join(re.findall(r"`(--.*?)`", section(f"`hidec {command}`")))
    assert set(re.findall(r"--[\w-]+", quoted)) == flags_of(command, capsys) - {"--help"}


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_dir_and_the_page_list_the_public_names(package):
    listed = re.findall(r"^\| `(\w+)", section(f"`{package.__name__}`"), re.MULTILINE)
    assert sorted(listed) == dir(package) == sorted(package.__all__)


@pytest.mark.parametrize("name", ["train", "init", "calibrate", "update", "evaluate", "push", "review", "audit"])
def test_help_shows_each_flag_as_a_keyword(name, capsys):
    function = getattr(modeling_hidec, name)
    parameters = inspect.signature(function).parameters
    keywords = {flag.removeprefix("--").replace("-", "_") for flag in flags_of(name, capsys) - NOT_KEYWORDS}
    assert keywords <= set(parameters)
    assert "options" not in parameters


def test_help_describes_the_options():
    text = pydoc.render_doc(modeling_hidec.evaluate, renderer=pydoc.plaintext)
    assert "skip_unknown: bool = False" in text
    assert "a 0 or 1 for each label; one of path, labels, indicators" in text
