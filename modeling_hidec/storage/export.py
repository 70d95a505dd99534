"""Writes a HiDEC or flat model as ONNX graphs, with the tables and settings that `runtime` needs."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save
from torch import Tensor, nn

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.manifest.own_files import EXPORT_FILE
from modeling_hidec.manifest.parts import digests_of
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.records import EncodedBatch, Graph, GraphInput
from modeling_hidec.progress import Progress
from modeling_hidec.storage.folders import EXPORT, OutputFolder
from modeling_hidec.storage.loading import first_line, load
from modeling_hidec.storage.runtime import OnnxClassifier
from modeling_hidec.storage.runtime_settings import (
    ENCODER_FILE,
    FORMAT_VERSION,
    HEAD_FILE,
    POOLING_FILE,
    TABLES_FILE,
    TAXONOMY_FILE,
    TOKENIZER_FILE,
    ConfigValues,
)

TEXT_AXES = ("texts", "length")
MOST_INLINE_BYTES = 2**30
"""A graph with more weights keeps them in a second file. One file can hold at most 2 GB."""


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
    own.check_exportable()
    if own.tokenizer is None or not own.tokenizer.is_fast:
        raise HidecError("The export needs a tokenizer of the tokenizers library, and this model's is not one.")
    own.encoder.set_attn_implementation("eager")  # The other kinds export with slow guards against NaN.
    return own.float().eval()


class _ExportedEncoder(nn.Module):
    def __init__(self, model: EncoderClassifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model.encode_window(attention_mask, with_layers=False, input_ids=input_ids)[0]


class _ExportedPooling(nn.Module):
    def __init__(self, model: EncoderClassifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.model.pool(EncodedBatch(states, mask.bool()))


def _write_graphs(model: EncoderClassifier, folder: Path) -> None:
    mask = GraphInput(torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0]]), TEXT_AXES)
    ids = GraphInput(torch.ones_like(mask.sample), TEXT_AXES)
    states = GraphInput(torch.ones(*mask.sample.shape, model.config.hidden_size), TEXT_AXES)
    encoder = Graph(_ExportedEncoder(model), {"input_ids": ids, "attention_mask": mask}, ["states"])
    text_inputs = {"states": states, "mask": mask}
    try:
        _write_graph(encoder, folder / ENCODER_FILE)
        _write_graph(model.export_head(text_inputs), folder / HEAD_FILE)
        if model.prototypes is not None or model.corrections:
            _write_graph(Graph(_ExportedPooling(model), text_inputs, ["pooled"]), folder / POOLING_FILE)
    except torch.onnx.OnnxExporterError as error:
        kind = model.encoder.config.model_type
        raise HidecError(f"PyTorch cannot export this {kind} encoder: {first_line(error)}") from error


def _write_graph(graph: Graph, file: Path) -> None:
    program = torch.onnx.export(
        graph.module.eval(),
        tuple(given.sample for given in graph.inputs.values()),
        input_names=list(graph.inputs),
        output_names=graph.outputs,
        dynamic_shapes=[dict(enumerate(given.axes)) for given in graph.inputs.values()],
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


def _write_data(model: EncoderClassifier, folder: Path, int8: bool) -> None:
    tables = model.export_tables()
    tables |= {name: array.numpy() for name, array in model.tables.state_dict(prefix="tables.").items()}
    if model.lexicon is not None:
        tables |= model.lexicon.stored()
    if model.prototypes is not None:
        tables |= model.prototypes.stored()
    (folder / TABLES_FILE).write_bytes(save(tables))  # `save_file` would make it private.

    tokenizer = model.tokenizer.backend_tokenizer
    settings = {field.name: getattr(model.config, field.name) for field in fields(ConfigValues)}
    calibration = model.calibration.quantised() if int8 else model.calibration
    settings |= calibration.to_settings() | model.export_settings()
    settings |= {
        "format_version": FORMAT_VERSION,
        "int8": int8,
        "pad_id": model.pad_id,
        "closing_tokens": model.closing_tokens,
        "digests": digests_of(folder.iterdir(), model.taxonomy, tokenizer.get_vocab()),
    }
    model.taxonomy.save(folder / TAXONOMY_FILE)
    model.call_tokenizer("a", model.config.read_tokens)  # This sets the truncation, and turns the padding off.
    tokenizer.save(os.fspath(folder / TOKENIZER_FILE))
    (folder / EXPORT_FILE).write_text(json.dumps(settings, indent=2) + "\n", "utf-8")


def _compare(model: HierarchicalClassifier, exported: OnnxClassifier) -> None:
    """An encoder may trace without an error and still keep its sample's shape."""
    expected = _probe_scores(model)
    found = _probe_scores(exported)
    if len(expected) != len(found) or not np.allclose(expected, found, atol=1e-3):
        raise HidecError("The exported model gives other scores than the checkpoint, so it was not saved.")


def _probe_scores(model: Predictor) -> list[float]:
    names = model.taxonomy.names
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = model.predict([names[0], " ".join(names[:40]), names[-1]], top_k=1)
    return [answer["score"] for answers in rows for answer in answers]


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter and the quantiser log advice that a user can do nothing with."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
