import pytest
from generation_support import byte_tokenizer, language_model
from support import random_model

from constrained_generation import HidecError, Taxonomy, classify
from constrained_generation.generation.shortlists import CHOOSE_ONE, NONE_OF_THESE, Menu, menus_of

TOKENIZER = byte_tokenizer()
SHOP = Taxonomy.from_paths(
    [["Men", "Shoes"], ["Women", "Shoes"], ["Toys", "Kites"], ["Toys", "a > b"], ["Art", "none of these"]],
    {"Toys > Kites": "They fly on a string."},
)
TEXTS = ["Other art", "ab", "Kites, kites and more kites", "shoes for women"]
SHORTLISTS = [["Men > Shoes", "Women > Shoes", "Kites"], [["Toys", "a > b"]], ["Toys", "Kites", "none of these"], []]


def candidates(menu):
    return [SHOP.ids[node] for node in menu.nodes.values() if node is not None]


def test_a_menu_tells_its_options_apart():
    menu = Menu.of(SHOP, SHOP.is_leaf.nonzero()[0].tolist())
    assert menu.fill("{text}\n{options}", "{options}").splitlines() == [
        "{options}",
        "- Shoes (under Men)",
        "- (2) Shoes (under Women)",
        "- Kites (under Toys): They fly on a string.",
        "- a \\> b (under Toys)",
        "- (2) none of these (under Art)",
        "- None of these",
    ]


@pytest.mark.parametrize(("kind", "num_beams"), [("gpt2", 1), ("gpt2", 8), ("t5", 1), ("t5", 8)])
def test_a_batch_of_shortlists_equals_each_text_alone_under_a_taxonomy_of_its_options(kind, num_beams):
    model = language_model(kind)
    found = classify(model, TOKENIZER, SHOP, TEXTS, shortlist=SHORTLISTS, num_beams=num_beams)
    assert any(found)
    for text, menu, answers in zip(TEXTS, menus_of(SHOP, TEXTS, SHORTLISTS, 1, True), found, strict=True):
        options = Taxonomy.from_paths([[name] for name in menu.nodes])
        prompt = menu.fill(CHOOSE_ONE, text)
        [ranked] = classify(model, TOKENIZER, options, [prompt], prompt="{text}", num_beams=num_beams)
        expected = {}
        for answer in ranked:
            if answer["label"] == NONE_OF_THESE:
                break
            expected[SHOP.ids[menu.nodes[answer["path"][0]]]] = answer["score"]
        assert [answer["label"] for answer in answers] == list(expected)
        assert {answer["id"]: answer["score"] for answer in answers} == pytest.approx(expected, abs=1e-4)


def test_several_labels_come_from_the_shortlist():
    found = classify(language_model("t5"), TOKENIZER, SHOP, TEXTS, shortlist=SHORTLISTS, form="paths", num_beams=4)
    assert any(found)
    for menu, answers in zip(menus_of(SHOP, TEXTS, SHORTLISTS, 1, True), found, strict=True):
        assert {answer["id"] for answer in answers} <= set(candidates(menu))


def test_a_hidec_model_gives_its_likeliest_labels():
    ranker = random_model(SHOP)
    expected = [[answer["id"] for answer in row] for row in ranker.predict(TEXTS, top_k=2, leaves_only=True)]
    assert [candidates(menu) for menu in menus_of(SHOP, TEXTS, ranker, 2, True)] == expected


def test_the_names_alone_give_a_shortlist():
    menus = menus_of(SHOP, ["WOMEN'S shoe", "something that flies on strings"], "names", 1, True)
    assert [candidates(menu) for menu in menus] == [["Women > Shoes"], ["Toys > Kites"]]
    assert candidates(*menus_of(SHOP, ["toys"], "names", 1, False)) == ["Toys"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shortlist": "model-folder"}, 'must be a model, "names"'),
        ({"shortlist": ["Kites"]}, "a list of labels for each text"),
        ({"shortlist": [["Kytes"]]}, "In a shortlist.*Nearest: 'Toys > Kites'"),
        ({"shortlist": [[], []]}, "each of the 1 texts"),
        ({"shortlist": "names", "shortlist_size": 0}, "1 or more"),
        ({"shortlist": "names", "prompt": "{text}"}, "needs {options}"),
        ({"shortlist": "names", "form": "depth_first"}, "no depth"),
    ],
)
def test_misuse_is_explained(options, message):
    with pytest.raises(HidecError, match=message):
        classify(language_model("t5"), TOKENIZER, SHOP, ["a"], **options)
