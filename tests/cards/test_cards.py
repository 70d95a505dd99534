import html
import json
import re

import pytest
from huggingface_hub import ModelCard
from support import QUICK, ticket_rows

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import init, load, train, update
from modeling_hidec.models.auto import MODELS
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.storage.records import checkpoint_card


@pytest.mark.parametrize("kind", MODELS)
def test_a_card_states_the_recorded_facts_and_nothing_else(kind, trained):
    card, record = (
        ModelCard.load(trained(kind) / "README.md"),
        json.loads((trained(kind) / "training.json").read_text()),
    )
    data = card.data
    assert (data.library_name, data.pipeline_tag, kind in data.tags) == ("transformers", "text-classification", True)
    assert data.license is data.language is data.base_model is data.datasets is None
    assert {result.metric_type: result.metric_value for result in data.eval_results} == {
        key: round(record["scores"][key], 2) for key in ("micro_f1", "macro_f1", "exact_match")
    }
    assert "| Toys | Dolls; Kites |" in card.text and "| recipe | full |" in card.text and "@inproceedings" in card.text
    assert f"| 2 | {record['scores']['per_level'][1]['precision']:.1f} |" in card.text
    assert "Python 3.11" in card.text and not re.search("voucher|puppet", card.content)


def test_the_local_cards_snippet_gives_the_answers_that_the_card_shows(trained, monkeypatch):
    monkeypatch.chdir(trained())
    names = {}
    card = (trained() / "README.md").read_text()
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], names)
    shown = re.findall(r"^\| (.+) \| (\d\.\d{3}) \|$", html.unescape(card), re.MULTILINE)
    assert len(shown) == 3
    assert [(own["label"], f"{own['score']:.3f}") for own in names["answers"]] == shown


def test_what_the_user_gives_is_stated_and_names_stay_text(encoder, tmp_path):
    rows = [{"text": "kites", "labels": [["<script>x</script>", "a | b [c](http://d) {{e}}\n# f"]]}]
    train(
        rows,
        tmp_path / "out",
        encoder=encoder,
        epochs=0,
        license="mit",
        text_language="en,de",
        path_separator="none",
        **QUICK,
    )
    record = json.loads((tmp_path / "out/training.json").read_text())
    record["settings"]["encoder"], record["data"]["hub_name"] = "owner/encoder", "owner/rows"
    (tmp_path / "out/training.json").write_text(json.dumps(record))
    card = ModelCard(checkpoint_card(tmp_path / "out"))
    assert (card.data.license, card.data.language) == ("mit", ["en", "de"])
    assert (card.data.base_model, card.data.datasets) == ("owner/encoder", ["owner/rows"])
    [line] = [line for line in card.text.splitlines() if "script" in line and line.startswith("|")][-1:]
    assert line.count("|") == 3
    prose = re.sub(r"```.*?```|<!--.*?-->", "", card.text, flags=re.DOTALL)
    assert not re.search(r"<|\[|\{|://", prose)
    assert "No validation scores" in card.text


def test_an_edited_card_survives_training_again(encoder, tmp_path):
    options = {"encoder": encoder, "epochs": 0, "overwrite": True, **QUICK}
    for count in (6, 12):
        train(ticket_rows(count), tmp_path / "out", **options)
    card = tmp_path / "out/README.md"
    assert "| training rows | 12 |" in card.read_text()
    card.write_text(edited := card.read_text().replace("## Limits", "## Limits that we know of"))
    train(ticket_rows(6), tmp_path / "out", **options)
    assert card.read_text() == edited


def test_a_card_has_a_title_the_models_own_answer_and_only_the_settings_that_applied(trained, encoder, tmp_path):
    stepped = (trained() / "README.md").read_text()
    assert "\n# Text classifier for Billing, Gift cards and Toys\n" in stepped and "| batch size |" in stepped
    [answers] = load(trained()).predict([re.search(r'classify\("(.*)"', stepped)[1]], top_k=3)
    assert all(f"{answer['path'][-1]} | {answer['score']:.3f} |" in stepped for answer in answers)

    train(ticket_rows(12), tmp_path / "out", encoder=encoder, epochs=0, **QUICK)
    assert not re.search("learning rate|batch size|patience|epoch", (tmp_path / "out/README.md").read_text())


def test_a_card_has_a_privacy_note_once_any_text_has_entered_the_weights(trained, encoder, tmp_path):
    def notes(folder):
        card = (folder / "README.md").read_text()
        return [words for words in ("among its training rows", "among the unlabelled") if words in card]

    def add(old, new, leaves, **options):
        edition = Taxonomy.from_paths(f"Toys > {leaf}" for leaf in ["Kites", "Dolls", *leaves])
        update(tmp_path / old, edition, tmp_path / new, quiet=True, **options)
        return notes(tmp_path / new)

    first = Taxonomy.from_paths(["Toys > Kites", "Toys > Dolls"])
    examples = [("a gift voucher", "Toys > Cards")]
    init(first, tmp_path / "names", encoder=encoder, quiet=True)
    init(first, tmp_path / "adapted", encoder=encoder, unlabelled=["wind", "puppet"], quiet=True)
    assert notes(tmp_path / "names") == add("names", "more-names", ["Cards"]) == []
    assert notes(trained()) == add("names", "taught", ["Cards"], examples=examples) == ["among its training rows"]
    assert add("taught", "later", ["Cards", "Balls"]) == ["among its training rows"]
    assert notes(tmp_path / "adapted") == ["among the unlabelled"]
    assert len(add("adapted", "both", ["Cards"], examples=examples)) == 2

    record = tmp_path / "taught/training.json"  # An update need not have counted its examples.
    record.write_text(record.read_text().replace('"training_rows": 1', '"training_rows": 0'))
    assert "## Privacy" in checkpoint_card(tmp_path / "taught")


@pytest.mark.parametrize(
    ("given", "codes"),
    [("English", ["en"]), ("EN, ger,pt-BR,en_GB", ["en", "de", "pt"]), ("yue,multilingual", ["yue", "multilingual"])],
)
def test_a_language_is_written_as_the_hub_takes_it(given, codes, trained):
    assert ModelCard(checkpoint_card(trained(), given=CardOptions(text_language=given))).data.language == codes


@pytest.mark.parametrize("given", ["Englisch", "jp", "en de", "en,"])
def test_a_language_that_the_hub_lacks_is_refused_before_training(given, tmp_path):
    with pytest.raises(HidecError, match="--text-language"):
        train("no such file.csv", tmp_path / "out", text_language=given)
