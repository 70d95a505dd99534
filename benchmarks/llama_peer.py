"""Samples from a tiny random model in llama.cpp's server. Writing the model needs the `gguf` package."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import gguf
import numpy as np

from constrained_generation import Taxonomy
from constrained_generation.labels.numbering import distinct_names
from constrained_generation.labels.path_text import SEPARATOR, join_path

HOST = "127.0.0.1"
WIDTH = 32
MOST_TOKENS = 1024
AWKWARD = Taxonomy(
    ids=list("0123456789"),
    names=['12" "vinyl"', "玩具", "Ёж 🦔", "a\\", "x > y", "a | b # c", "Other", "Other", "tab\there", "Art history"],
    parents=[[], [], [], [0], [0, 1], [4], [1], [1], [2], [2, 4]],
)


def write_model(file: Path) -> None:
    """A Llama of one layer, whose tokens are single bytes."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.UNKNOWN, gguf.TokenType.CONTROL, gguf.TokenType.CONTROL] + [gguf.TokenType.BYTE] * 256
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(4 * MOST_TOKENS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_scores([0.0] * len(tokens))

    random = np.random.default_rng(0)
    rows = {"token_embd": len(tokens), "output": len(tokens)}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        rows[f"blk.0.{name}"] = WIDTH
    for name, count in rows.items():
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.05, (count, WIDTH)).astype(np.float32))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def running_server(program: str, model: Path) -> Iterator[str]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    address = f"http://{HOST}:{port}"
    command = [program, "--model", str(model), "--host", HOST, "--port", str(port), "--threads", "1", "--log-disable"]
    with subprocess.Popen(command) as process:
        try:
            while not is_ready(address):
                if process.poll() is not None:
                    raise SystemExit("llama-server did not start.")
                time.sleep(0.2)
            yield address
        finally:
            process.terminate()


def is_ready(address: str) -> bool:
    with suppress(OSError), urlopen(f"{address}/health"):
        return True
    return False


def sample(address: str, count: int, **constraint: Any) -> list[str]:
    texts = []
    for seed in range(count):
        body = {"prompt": "Label:", "seed": seed, "n_predict": MOST_TOKENS, "top_k": 0, "top_p": 1, **constraint}
        request = Request(f"{address}/completion", json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urlopen(request) as response:
            texts.append(json.load(response)["content"])
    return texts


def all_paths(taxonomy: Taxonomy) -> set[str]:
    names = distinct_names(taxonomy, [join_path([name]) for name in taxonomy.names], leaves_only=True)
    routes = [[node] for node in taxonomy.layers[0].tolist()]
    for route in routes:
        _, children = taxonomy.children_of(np.array(route[-1:]))
        routes += [[*route, child] for child in children.tolist()]
    return {SEPARATOR.join(names[node] for node in route) for route in routes if taxonomy.is_leaf[route[-1]]}


def print_counts(title: str, answers: list[str], valid: set[str]) -> None:
    invalid = sum(answer not in valid for answer in answers)
    reached = len(valid.intersection(answers))
    print(f"{title}: {invalid} invalid in {len(answers):,}; {reached:,} of {len(valid):,} paths came up", flush=True)
