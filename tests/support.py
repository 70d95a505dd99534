"""Tiny data and models that the tests share."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast, T5Config, T5ForConditionalGeneration

from constrained_generation import Taxonomy
from modeling_hidec import HiDecForHierarchicalClassification, load
from modeling_hidec.core.known import KNOWN_ROWS

CHECKOUT = Path(__file__).parents[1]
TOPICS = {
    "Billing": "billing charges prices",
    "Billing > Refund": "refund money back",
    "Gift cards": "gift cards voucher",
    "Toys > Dolls": "dolls dress puppet",
    "Toys > Kites": "kites wind string",
    "": "hello thanks bye",
}
FILLER = "the a my please about toys with and".split()  # noqa: SIM905
WORDS = ["[PAD]", "[UNK]", "[CLS]", *FILLER, *" ".join(TOPICS.values()).split()]
TINY_RATES = {"learning_rate": 1e-2, "decoder_learning_rate": 1e-2, "label_learning_rate": 3e-2}
"""The recipes' rates are for pretrained encoders, and the tiny ones are random."""
QUICK = {"mixed_precision": "no", "quiet": True}


def ticket_rows(count, seed=0, multi_path=False):
    """Each text has two words of each of its topics among filler."""
    random, topics, rows = np.random.default_rng(seed), list(TOPICS), []
    for number in range(count):
        labels = [topics[number % len(topics)]]
        if multi_path and number % 4 == 1 and labels[0].startswith("Billing"):
            labels.append("Toys > Kites")
        words = [word for label in labels for word in random.choice(TOPICS[label].split(), 2)]
        words += list(random.choice(FILLER, random.integers(0, 4)))
        rows.append({"text": " ".join(random.permutation(words)), "labels": [x.split(" > ") for x in labels if x]})
    return rows


def distinct_rows(count, seed=0, multi_path=False):
    """No text is a copy of another, whatever their seeds: each ends with its own number, spelled in filler words."""
    rows = ticket_rows(count, seed, multi_path)
    for number, row in enumerate(rows, 1000 * seed):
        row["text"] += "".join(f" {FILLER[int(digit)]}" for digit in f"{number:05o}")
    return rows


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def listed_flags(help_text):
    """The flags that a command's help describes, in its order."""
    entries = re.findall(r"^  (-\S+(?: \S+)*)", help_text, re.MULTILINE)
    return re.findall(r"(?:^|, )(--[\w-]+)", "\n".join(entries), re.MULTILINE)


def tiny_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", None, [("[CLS]", 2)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]")


def tiny_bert(dropout=0.1):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    dropouts = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    bert = BertModel(BertConfig(vocab_size=len(WORDS), max_position_embeddings=64, **sizes, **dropouts))
    with torch.no_grad():
        bert.embeddings.word_embeddings.weight.mul_(10)  # Words must outweigh positions, as in a trained encoder.
    return bert


def tiny_t5(vocab_size=None, **settings):
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_ff": 32, "d_kv": 16, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    return T5ForConditionalGeneration(T5Config(vocab_size=vocab_size or len(WORDS), **sizes, **settings)).eval()


def random_model(taxonomy, seed=0, kind=HiDecForHierarchicalClassification, **settings):
    """No weight of its head is zero, so that every part of it shows in the scores."""
    model = kind.from_encoder(tiny_bert(), taxonomy, tiny_tokenizer(), **{"scale": 2.0, **settings})
    torch.manual_seed(seed)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if not name.startswith("encoder."):
                parameter.add_(0.2 * torch.randn_like(parameter))
    return model


def random_taxonomy(seed, graph=False, size=14):
    random, edges = np.random.default_rng(seed), []
    for node in range(size):
        if node < 2 or random.random() < 0.1:
            edges.append((None, f"n{node}"))
        else:
            edges += [(f"n{parent}", f"n{node}") for parent in random.choice(node, 1 + (graph and node % 3 == 0))]
    return Taxonomy.from_edges(edges)


def random_texts(seed, count=5):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS[3:], max(1, random.integers(0, 12)))) for _ in range(count)]


def without_known_rows(folder):
    """The checkpoint as it was when its scores were measured, with the held-out rows unknown."""
    model = load(folder)
    model.store(KNOWN_ROWS, None)
    return model


def batch_of(model, texts, labels=None):
    features = {"input_ids": model.tokenize(texts)} if labels is None else model.prepare(texts, labels)
    return model.collate([dict(zip(features, row, strict=True)) for row in zip(*features.values(), strict=True)])


def assert_same_answers(actual, expected, tolerance=1e-5):
    assert [[a["path"] for a in row] for row in actual] == [[a["path"] for a in row] for row in expected]
    scores = ([a["score"] for row in rows for a in row] for rows in (actual, expected))
    np.testing.assert_allclose(*scores, atol=tolerance)


def released_answers(folder):
    """By text. Those releases gave a blank text a label."""
    return {text: row if text else [] for text, row in json.loads((folder / "expected.json").read_text()).items()}


def environment(**variables):
    """For a process that imports this checkout."""
    return {**os.environ, "PYTHONPATH": str(CHECKOUT), "OMP_NUM_THREADS": "1", **variables}


def run_python(*arguments, cwd=None, **variables):
    command = [sys.executable, *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 400}
    result = subprocess.run(command, env=environment(**variables), cwd=cwd, **options)
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout


def launch_two_processes(*arguments, machines=1, **variables):
    """Each of the `machines` is a launcher of its own, on this one's loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    variables |= {"GLOO_SOCKET_IFNAME": loopback, "ACCELERATE_USE_CPU": "true"}

    def start(rank):
        place = ["--machine_rank", rank, "--main_process_ip", "127.0.0.1"] * (machines > 1)
        return run_python(*launch, *place, *arguments, **variables)

    with ThreadPoolExecutor(machines) as pool:
        return "".join(pool.map(start, range(machines)))
