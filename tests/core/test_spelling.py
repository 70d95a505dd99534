"""Typos, cut-off words, abbreviations and characters that the tokenizer lacks."""

import pytest
from support import QUICK, TOPICS, distinct_rows, tiny_bert
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import init, load, train, update
from modeling_hidec.core.spelling import Spelling
from modeling_hidec.core.text import readable, traced
from modeling_hidec.data.abbreviations import read_abbreviations
from modeling_hidec.progress import Progress
from modeling_hidec.storage.opening import open_model

SPELLING = Spelling(
    words=["roofing", "contractors", "contracts", "ladder", "leader", "булочная"],
    common_words=["water", "garden", "lander", "dent", "denoted"],
    abbreviations={"w/": "with", "st": "street", "4wd": "four-wheel drive", "gen contr": "builder", "北大": "北京大学"},
    characters={"🪜": "ladder"},
)
SILENT = Progress(quiet=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("roofng, rooofing; roofnig\nroofiny", "roofing, roofing; roofing\nroofing"),
        ("Roofng CONTR", "Roofing CONTRACTORS"),
        ("laeder булочня", "ladder булочная"),
        ("gadren watter", "garden water"),
        ("ladder w/hook, Main ST.", "ladder with hook, Main street."),
        ("(4WD), gen contr first", "(four-wheel drive), builder first"),
        ("my🪜🪜 我在北大", "my ladder  ladder 我在 北京大学"),
        ("wafer lander lad CONT roofNg", None),
        ("dented, from Gardn", None),
        ("roofng2 X-200-roofng roofng_a me@roofng.com www.roofng.com ST-12", None),
        ("屋顶roofng工人 หลังคา 🪁", None),
    ],
)
def test_words_are_mended_and_codes_left_alone(text, expected):
    assert SPELLING.apply(readable(text)) == (expected or text)
    spelled, spans = traced(f" <p>{text}</p>", SPELLING.steps())
    assert spelled == (expected or text) and len(spans) == len(spelled)


def test_a_typo_is_found_at_any_place_but_the_first():
    for word in ("wharf", "zephyr"):
        spelling = Spelling([word])
        for at in range(1, len(word)):
            before, letter, after = word[:at], word[at], word[at + 1 :]
            for rest in (
                after,
                letter + letter + after,
                "q" + after,
                "q" + letter + after,
                after[:1] + letter + after[1:],
            ):
                assert spelling.apply(before + rest) == word
        assert spelling.apply(word[1:]) == word[1:]


def test_a_model_reads_what_was_meant_and_explains_what_was_typed(encoder, tmp_path):
    meanings = {"GV": "gift voucher"}
    train(distinct_rows(60), tmp_path / "model", abbreviations=meanings, encoder=encoder, recipe="instant", **QUICK)
    for model in (load(tmp_path / "model"), open_model(tmp_path / "model")):
        assert model.tokenize(["the gv", "my pupet stri"]) == model.tokenize(["the gift voucher", "my puppet string"])
        for text, typed in {"<p>the gv</p>": "gv", "about my pupet, please": "pupet"}.items():
            [[answer]] = model.predict([text], explain=True)
            words = answer["explanation"][-1]["words"]
            assert [own["word"] for own in words].index(typed) == 0 and text[
                words[0]["start"] : words[0]["end"]
            ] == typed
            assert len({own["start"] for own in words}) == len(words)


@pytest.mark.parametrize(
    ("names", "typed", "read"),
    [
        (["Delivery", "Plates"], "deli pilates delivry", "deli pilates delivery"),
        (["Haus und Garten", "Das ist nicht da", "Der Rest"], "gurten gartne", "gurten garten"),
    ],
)
def test_a_rare_word_of_the_language_is_no_typo(names, typed, read, encoder, tmp_path):
    init(Taxonomy.from_paths(names), tmp_path / "model", encoder=encoder, quiet=True)
    assert open_model(tmp_path / "model").spelling.apply(typed) == read


def test_an_abbreviation_in_capitals_leaves_the_word_that_it_spells(encoder, tmp_path):
    meanings = {"MY": "money", "GV": "gift voucher"}
    model = init(Taxonomy.from_paths(["Toys"]), tmp_path / "model", abbreviations=meanings, encoder=encoder, quiet=True)
    assert model.spelling.apply("My gv, my MY") == "My gift voucher, my money"
    assert "abbreviations" in (tmp_path / "model/README.md").read_text()


@pytest.mark.parametrize("options", [{"recipe": "instant"}, {"encoder": "bigru", "epochs": 0}])
def test_a_word_of_a_single_text_is_not_stored(options, encoder, tmp_path):
    texts = ["from Mrs Pemberton", "From Mrs. Pemberton!", "a zeppelin", "the zeppelin"]
    rows = distinct_rows(12) + [{"text": text, "labels": [["Toys", "Kites"]]} for text in texts]
    model = train(rows, tmp_path / "model", **{"encoder": encoder} | options, **QUICK)
    assert model.spelling.apply("zepelin Pembertn") == "zeppelin Pembertn"
    assert not any(b"pemberton" in file.read_bytes().lower() for file in (tmp_path / "model").iterdir())


def test_later_models_keep_the_abbreviations_and_learn_new_names(encoder, tmp_path):
    taxonomy = Taxonomy.from_paths(filter(None, TOPICS))
    first = init(taxonomy, tmp_path / "first", abbreviations={"gv": "gift voucher"}, encoder=encoder, quiet=True)
    assert first.spelling.apply("gv dollz") == "gift voucher dolls"
    train(distinct_rows(12), tmp_path / "next", start_from=tmp_path / "first", abbreviations={"k": "kites"}, **QUICK)
    edition = Taxonomy.from_paths([*filter(None, TOPICS), "Toys > Dollz"])
    model, _ = update(tmp_path / "next", edition, tmp_path / "new", quiet=True)
    assert model.spelling.apply("gv k dollz") == "gift voucher kites dollz"


def test_the_paper_recipe_has_none_of_it(encoder, tmp_path):
    options = {"encoder": encoder, "recipe": "paper", "epochs": 1, **QUICK}
    with pytest.raises(HidecError, match="paper"):
        train(distinct_rows(12), tmp_path / "model", abbreviations={"k": "kites"}, **options)
    assert list(train(distinct_rows(12), tmp_path / "model", **options).config.table_shapes) == ["training_texts"]


def test_characters_that_the_tokenizer_lacks_tell_labels_apart(tmp_path):
    words = ["[PAD]", "[UNK]", "look", "here", "it", "is", "kite", "teddy", "bear", "rocket", "9f8d"]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]").save_pretrained(tmp_path)
    tiny_bert().save_pretrained(tmp_path)
    signs = {"🪁": "A", "🧸": "B", "龍": "C"}
    rows = [(f"{start} {sign}", label) for start in ("look", "here", "it is") for sign, label in signs.items()]
    model = train([*rows, ("look 🚀", "A")], tmp_path / "model", encoder=tmp_path, recipe="instant", **QUICK)
    answers = model.predict([f"here it is{sign}" for sign in signs] + ["🚀"])
    assert [[own["id"] for own in row] for row in answers] == [["A"], ["B"], ["C"], []]


@pytest.mark.parametrize("header", ["", "short,spelled out\n", "Kürzel,Bedeutung\n"])
def test_a_file_of_abbreviations_needs_no_header(header, tmp_path):
    (tmp_path / "short.csv").write_text(f"{header}lb,pound\nMfg,manufacturing\n\nw/,with\nmfg,Manufacturing\n", "utf-8")
    assert read_abbreviations(tmp_path / "short.csv", SILENT) == {"lb": "pound", "Mfg": "manufacturing", "w/": "with"}


@pytest.mark.parametrize(
    ("name", "content"),
    [("short.csv", "xfer,transfer\nid,identity\n"), ("short.json", '{"xfer": "transfer", "id": "identity"}')],
)
def test_the_first_abbreviation_is_not_lost(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    assert read_abbreviations(tmp_path / name, SILENT) == {"xfer": "transfer", "id": "identity"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("short,full\nmfg,making\nsvc,\n", "line 3: Each row needs two cells"),
        ("short,full\nmfg,making\nsvc,service,extra\n", "line 3"),
        ("short,full,note\nmfg,making,old\n", "line 2: Each row needs two cells"),
        ("short\nmfg\n", "line 2: Each row needs two cells"),
        ("short,full\ndr,doctor\nDR,drive\n", "line 3: 'DR' stands for 'drive' here, and for 'doctor' above"),
        ("short,full\n", "short.csv"),
        ("mfg,\nsvc,service\ngv,voucher\n", "line 1: Each row needs two cells"),
        ("Meaning,Abbreviation\nservice,svc\npound,lb\n", "swapped, as 'service' comes first"),
    ],
)
def test_a_bad_file_of_abbreviations_is_refused_before_any_work(content, cause, tmp_path):
    (tmp_path / "short.csv").write_text(content)
    with pytest.raises(HidecError, match=cause):
        train(distinct_rows(12), tmp_path / "model", abbreviations=tmp_path / "short.csv", encoder="none", quiet=True)
