import functools
import json
import warnings

import llguidance
import numpy as np
import pytest
from generation_support import accepted, byte_tokenizer
from llguidance.gbnf_to_lark import gbnf_to_lark

from constrained_generation import Taxonomy
from constrained_generation.grammars.other_engines import to_gbnf, to_json_schema
from constrained_generation.grammars.text_grammars import build_grammar
from modeling_hidec.cli import main

TOKENIZER = byte_tokenizer()
NAMES = [
    "Art",
    "Art history",
    '12" "vinyl"',
    "a\\",
    "\\n",
    "x > y",
    "a | b # c",
    "玩具",
    "Ёж 🦔",
    "tab\tline\n.",
    "(2) Art",
]


def awkward_taxonomy(seed, size=9):
    """A graph in which siblings may share a name."""
    random = np.random.default_rng(seed)
    parents = [random.choice(node, 1 + node % 2).tolist() if node > 2 else [] for node in range(size)]
    names = random.choice(random.choice(NAMES, 5, replace=False), size).tolist()
    return Taxonomy([f"n{node}" for node in range(size)], names, parents)


def processors_texts(taxonomy, leaves_only):
    sequences = accepted(build_grammar(taxonomy, TOKENIZER, "path", leaves_only, None, None))
    return {TOKENIZER.decode(tokens[:-1]) for tokens in sequences}


@functools.cache
def single_bytes():
    class Bytes:
        tokens = (*(bytes([byte]) for byte in range(256)), b"<end>")
        eos_token_id = 256
        bos_token_id = None
        special_token_ids = (256,)

        def __call__(self, text):
            return list(text)

    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()))


def engines_texts(grammar):
    """All that llguidance lets a model write, found by trying every allowed byte."""
    texts = set()
    waiting = [(b"", llguidance.LLMatcher(single_bytes(), grammar))]
    while waiting:
        text, matcher = waiting.pop()
        assert not matcher.is_error(), matcher.get_error()
        if matcher.is_accepting():
            texts.add(text.decode())
        for byte in np.frombuffer(matcher.compute_logit_bias(), np.uint8)[:256].nonzero()[0].tolist():
            following = matcher.deep_copy()
            following.consume_token(byte)
            waiting.append((text + bytes([byte]), following))
    return texts


@pytest.mark.parametrize("leaves_only", [True, False])
def test_the_grammar_accepts_exactly_what_the_processor_does(leaves_only):
    for seed in range(25):
        taxonomy = awkward_taxonomy(seed)
        grammar = gbnf_to_lark(to_gbnf(taxonomy, leaves_only=leaves_only))
        assert engines_texts(grammar) == processors_texts(taxonomy, leaves_only), seed


def test_an_escape_ends_its_literal_so_that_no_engine_reads_on_into_the_name():
    assert r'"a\x09" "bc"' in to_gbnf(Taxonomy(["0"], ["a\tbc"], [[]]))


def test_a_schema_with_a_quotation_mark_says_that_openai_refuses_it():
    with pytest.warns(match="quotation mark"):
        to_json_schema(Taxonomy.from_paths(['12" records']))


@pytest.mark.filterwarnings("ignore:OpenAI's API")
@pytest.mark.parametrize("leaves_only", [True, False])
def test_the_schema_has_one_of_the_processors_texts_for_each_node(leaves_only):
    for seed in range(10):
        taxonomy = awkward_taxonomy(seed)
        schema = to_json_schema(taxonomy, leaves_only=leaves_only)
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, overrides={"whitespace_flexible": False})
        labels = {json.loads(text)["label"] for text in engines_texts(grammar)}
        assert labels <= processors_texts(taxonomy, leaves_only)
        assert len(labels) == (taxonomy.is_leaf.sum() if leaves_only else len(taxonomy))


def test_both_grow_with_the_nodes_and_not_with_the_paths():
    """Forty levels of two nodes, each under both of the level above, have 2 ** 40 paths."""
    edges = [(f"{a}{level}", f"{b}{level + 1}") for level in range(39) for a in "ab" for b in "ab"]
    ladder = Taxonomy.from_edges(edges)
    assert len(to_gbnf(ladder)) < 60 * len(ladder)
    assert len(to_json_schema(ladder)["properties"]["label"]["enum"]) == 2


@pytest.mark.parametrize(
    ("count", "length", "excess"),
    [
        (1000, 15, None),
        (1001, 4, "1,001 paths"),
        (251, 60, "15,060 char"),
        (250, 400, None),
        (250, 480, "120,000 char"),
    ],
)
def test_a_schema_beyond_the_hosted_limits_says_so(count, length, excess):
    taxonomy = Taxonomy.from_paths(str(number).zfill(length) for number in range(count))
    with warnings.catch_warnings(record=True, action="always") as caught:
        to_json_schema(taxonomy)
    assert [excess in str(warning.message) for warning in caught] == ([True] if excess else [])


def test_the_command_writes_both(tmp_path):
    taxonomy = Taxonomy.from_paths(["Toys > 风筝", "Art"])
    taxonomy.save(tmp_path / "shop.json")
    for name in ("labels.gbnf", "labels.schema.json"):
        assert main(["taxonomy", str(tmp_path / "shop.json"), "--output", str(tmp_path / name)]) == 0
    assert (tmp_path / "labels.gbnf").read_text("utf-8") == to_gbnf(taxonomy)
    assert json.loads((tmp_path / "labels.schema.json").read_text("utf-8")) == to_json_schema(taxonomy)
