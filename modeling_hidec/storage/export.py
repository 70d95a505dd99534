"""Writes a HiDEC or flat model as ONNX graphs, with the tables and settings that `runtime` needs."""

import copy
import logging
import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.numpy import save
from torch import Tensor, nn

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from modeling_hidec.core.predictor import LEXICON, PROTOTYPES, Predictor
from modeling_hidec.manifest.parts import (
    EXPORT_FILE,
    TAXONOMY_FILE,
    TOKENIZER_FILE,
    VERSIONS,
    digests_of,
    first_line,
    write_json,
)
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.configuration import HierarchicalConfig
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.encoders.configuration import EncoderClassifierConfig
from modeling_hidec.models.hidec.decoder import Grid
from modeling_hidec.models.records import EncodedBatch
from modeling_hidec.progress import Progress
from modeling_hidec.storage.encoders import ENCODER_FILE, HEAD_FILE, POOLING_FILE, TABLES_FILE
from modeling_hidec.storage.folders import EXPORT, OutputFolder
from modeling_hidec.storage.opening import load
from modeling_hidec.storage.runtime import OnnxClassifier
from modeling_hidec.storage.runtime_settings import ConfigValues

TEXT_AXES = ("texts", "length")
MOST_INLINE_BYTES = 2**30
"""A graph with more weights keeps them in a second file. One file can hold at most 2 GB."""
OUTSIDE_GRAPHS = ("label_embeddings", "level_embeddings", "label_biases", "may_end", "tables", LEXICON, PROTOTYPES)


def export_onnx(
    model: HierarchicalClassifier | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    int8: bool = False,
    revision: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> OnnxClassifier:
    """Write the folder `output`, and return it opened.

    Args:
        int8: Quantise the encoder's matrices. Such an export promises no precision.
        revision: The branch, tag or commit of a model on the Hub.
    """
    for module in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(module, "onnx")
    progress = Progress(quiet)
    with OutputFolder(output, EXPORT, overwrite) as target, target.writing() as folder:
        own = _own_copy(model, revision)
        progress.say("Exporting the encoder and the head.")
        with _quiet_exporter():
            _write_graphs(own, folder)
            if int8:
                _quantise(folder / ENCODER_FILE)
        _write_data(own, folder, int8)
        if not int8:
            _compare(own, OnnxClassifier(folder))
    progress.say(f"Saved in {output}.")
    return OnnxClassifier(output)


def _own_copy(model: HierarchicalClassifier | str | os.PathLike[str], revision: str | None) -> EncoderClassifier:
    own = load(model, "cpu", revision) if isinstance(model, str | os.PathLike) else copy.deepcopy(model).cpu()
    _check_exportable(own.config)
    if own.tokenizer is None or not own.tokenizer.is_fast:
        raise HidecError("The export needs a tokenizer of the tokenizers library, and this model's is not one.")
    own.encoder.set_attn_implementation("eager")  # The other kinds export with slow guards against NaN.
    return own.float().eval()


def _check_exportable(config: HierarchicalConfig) -> None:
    if not isinstance(config, EncoderClassifierConfig):
        raise HidecError("Only HiDEC and flat models can be exported. Seq2Tree's search needs T5's cache in PyTorch.")
    if config.has_bigru:
        raise HidecError("A model with the BiGRU cannot be exported.")
    if config.is_static:
        raise HidecError("An instant model needs no export: `hidec predict` runs it without torch.")
    if not config.scores_every_node and not (config.hierarchy_mask and config.decoder_layers):
        raise HidecError("A model without a decoder or its hierarchy mask cannot be exported.")


class _Input(NamedTuple):
    sample: Tensor
    axes: tuple[str, ...]
    """The names of its leading axes, whose sizes are left open. Different names must have different sizes here."""


class _Graph(nn.Module):
    """A function of a model, as the module that the exporter needs."""

    def __init__(self, model: EncoderClassifier, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(self.model, *inputs)


def _states(model: EncoderClassifier, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
    return model.encode_window(attention_mask, with_layers=False, input_ids=input_ids)[0]


def _pooled(model: EncoderClassifier, states: Tensor, mask: Tensor) -> Tensor:
    return model.pool(EncodedBatch(states, mask.bool()))


def _flat_logits(model: EncoderClassifier, states: Tensor, mask: Tensor) -> Tensor:
    return model.logits(EncodedBatch(states, mask.bool()))


def _decoder_step(
    model: EncoderClassifier, states: Tensor, mask: Tensor, x: Tensor, past: Tensor, rows: Tensor, *grid: Tensor
) -> tuple[Tensor, Tensor]:
    """One step of incremental decoding. Label vectors stay outside it, so its size never depends on them."""
    batch = EncodedBatch(states, mask.bool())
    decoded, memory = model.decoder.step(x, past, Grid(*grid), batch)
    return model.queries(decoded, model.pool(batch).index_select(0, rows)), memory


def _path_inputs(model: EncoderClassifier) -> dict[str, _Input]:
    rows = np.array([0, 0, 0, 0, 0, 1, 1])
    depth = 6
    grid = Grid.of(rows, 2)
    return {
        "x": _Input(torch.ones(len(rows), 3, model.config.hidden_size), ("paths",)),
        "past": _Input(torch.ones(len(rows), depth, *model.decoder.memory_shape), ("paths", "depth")),
        "rows": _Input(torch.from_numpy(rows), ("paths",)),
        "slots": _Input(grid.slots, ("texts", "width")),
        "places": _Input(grid.places, ("paths",)),
    }


def _write_graphs(model: EncoderClassifier, folder: Path) -> None:
    mask = _Input(torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0]]), TEXT_AXES)
    tokens = {"input_ids": _Input(torch.ones_like(mask.sample), TEXT_AXES), "attention_mask": mask}
    text = {"states": _Input(torch.ones(*mask.sample.shape, model.config.hidden_size), TEXT_AXES), "mask": mask}
    try:
        _write_graph(_Graph(model, _states), tokens, ["states"], folder / ENCODER_FILE)
        if model.config.scores_every_node:
            _write_graph(_Graph(model, _flat_logits), text, ["logits"], folder / HEAD_FILE)
        else:
            _write_graph(
                _Graph(model, _decoder_step), text | _path_inputs(model), ["queries", "memory"], folder / HEAD_FILE
            )
        if model.prototypes is not None or model.corrections:
            _write_graph(_Graph(model, _pooled), text, ["pooled"], folder / POOLING_FILE)
    except torch.onnx.OnnxExporterError as error:
        kind = model.encoder.config.model_type
        raise HidecError(f"PyTorch cannot export this {kind} encoder: {first_line(error)}") from error


def _write_graph(graph: _Graph, inputs: dict[str, _Input], outputs: list[str], file: Path) -> None:
    program = torch.onnx.export(
        graph.eval(),
        tuple(given.sample for given in inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=(tuple(dict(enumerate(given.axes)) for given in inputs.values()),),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    program.model.graph.metadata_props.clear()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # These hold stack traces, with local paths.
    weight_bytes = sum(
        weight.const_value.nbytes
        for weight in program.model.graph.initializers.values()
        if weight.const_value is not None
    )
    program.save(file, external_data=weight_bytes > MOST_INLINE_BYTES)


def _quantise(file: Path) -> None:
    """Weights get 7 bits, because 8 can overflow on a processor without VNNI."""
    graph = import_extra("onnx", "onnx").load(file)
    weights_file = Path(f"{file}.data")
    is_large = weights_file.exists()
    weights_file.unlink(missing_ok=True)  # The quantiser would add its own weights behind the old ones.
    del graph.graph.value_info[:]  # The quantiser infers the shapes itself, and stumbles over the exporter's.
    options = {"op_types_to_quantize": ["MatMul"], "per_channel": True, "reduce_range": True}
    import_extra("onnxruntime.quantization", "onnx").quantize_dynamic(
        graph, file, use_external_data_format=is_large, **options
    )
    if is_large:
        shutil.copymode(file, weights_file)  # onnx makes it private.


def _write_data(model: EncoderClassifier, folder: Path, int8: bool) -> None:
    settings = {field.name: getattr(model.config, field.name) for field in fields(ConfigValues)}
    settings |= (model.calibration.quantised() if int8 else model.calibration).to_settings()
    tables = {name: own.numpy() for name, own in model.state_dict().items() if name.partition(".")[0] in OUTSIDE_GRAPHS}
    if model.config.scores_every_node:
        settings["ancestor_repair"] = model.config.ancestor_repair
    else:  # A table that is switched off is exported as zeros.
        settings |= {"paper_rule": model.config.paper_rule, "memory_shape": model.decoder.memory_shape}
        tables.setdefault("level_embeddings.weight", np.zeros((model.taxonomy.depth + 2, 1), np.float32))
        tables.setdefault("label_biases.weight", np.zeros((model.taxonomy.root + 1, 2), np.float32))
    (folder / TABLES_FILE).write_bytes(save(tables))  # `save_file` would make it private.

    tokenizer = model.tokenizer.backend_tokenizer
    settings |= {
        "format_version": VERSIONS[EXPORT_FILE],
        "int8": int8,
        "pad_id": model.pad_id,
        "closing_tokens": model.closing_tokens,
        "digests": digests_of(folder.iterdir(), model.taxonomy, tokenizer.get_vocab()),
    }
    model.taxonomy.save(folder / TAXONOMY_FILE)
    model.call_tokenizer("a", model.config.read_tokens)  # This sets the truncation, and turns the padding off.
    tokenizer.save(os.fspath(folder / TOKENIZER_FILE))
    write_json(folder / EXPORT_FILE, settings)


def _compare(model: HierarchicalClassifier, exported: OnnxClassifier) -> None:
    """An encoder may trace without an error and still keep its sample's shape."""
    expected = _probe_scores(model)
    found = _probe_scores(exported)
    if len(expected) != len(found) or not np.allclose(expected, found, atol=1e-3):
        raise HidecError("The exported model gives other scores than the checkpoint, so it was not saved.")


def _probe_scores(model: Predictor) -> list[float]:
    names = model.taxonomy.names
    with warnings.catch_warnings(action="ignore"):
        rows = model.predict([names[0], " ".join(names[:40]), names[-1]], top_k=1)
    return [answer["score"] for answers in rows for answer in answers]


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter and the quantiser log advice that a user can do nothing with."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            yield
    finally:
        logging.disable(before)
