"""Writes a HiDEC or flat model as two ONNX graphs, with the tables and settings that `runtime` needs."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save
from torch import Tensor, nn

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from modeling_hidec.checkpoint.loading import first_line, load
from modeling_hidec.evidence.scorer import FACTORS
from modeling_hidec.export.runtime import ENCODER_FILE, FORMAT_VERSION, HEAD_FILE, TABLES_FILE, OnnxClassifier
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.configuration import TAXONOMY_FILE
from modeling_hidec.models.encoders.bigru import BiGruModel
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.hidec.decoder import Grid
from modeling_hidec.models.hidec.model import HiDecForHierarchicalClassification
from modeling_hidec.models.storage.digests import digests_of
from modeling_hidec.models.tensors import EncodedBatch
from modeling_hidec.outputs.folders import EXPORT, OutputFolder
from modeling_hidec.outputs.own_files import EXPORT_FILE
from modeling_hidec.progress import Progress

SETTINGS = (
    *("threshold", "calibration", "beam", "decides_one_path", "implies_ancestors", "scores_every_node"),
    *("max_tokens", "read_tokens", "window_tokens", "pooled_text", "paper_rule", "hierarchy_mask", "ancestor_repair"),
    *("logit_scale", "lexical_fading", "lexical_matches", "text_columns", *FACTORS),
)


def export_onnx(
    model: HierarchicalClassifier | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    int8: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> OnnxClassifier:
    """Write the folder `output`, and return it opened. `int8` quantises the encoder's matrices."""
    for module in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(module, "onnx")
    with OutputFolder(output, EXPORT, overwrite) as target, target.writing() as folder:
        own = (
            (load(model, "cpu") if isinstance(model, str | os.PathLike) else copy.deepcopy(model).cpu()).float().eval()
        )
        _check(own)
        own.encoder.set_attn_implementation("eager")  # The other kinds export with slow guards against NaN.
        Progress(quiet).say("Exporting the encoder and the head.")
        try:
            with _quiet_exporter():
                _write_graphs(own, folder)
                if int8:
                    _quantise(folder / ENCODER_FILE)
        except torch.onnx.OnnxExporterError as error:
            raise HidecError(
                f"PyTorch cannot export this {own.encoder.config.model_type} encoder: {first_line(error)}"
            ) from error
        _write_data(own, folder, int8)
        if not int8:
            _compare(own, OnnxClassifier(folder))
    Progress(quiet).say(f"Saved in {output}.")
    return OnnxClassifier(output)


class _Encoder(nn.Module):
    def __init__(self, model: EncoderClassifier) -> None:
        super().__init__()
        self.encoder = model.encoder.get_encoder() if model.encoder.config.is_encoder_decoder else model.encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class _FlatHead(nn.Module):
    def __init__(self, model: EncoderClassifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.model.logits(EncodedBatch(states, mask.bool()))


class _DecoderStep(nn.Module):
    def __init__(self, model: HiDecForHierarchicalClassification) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, states: Tensor, mask: Tensor, x: Tensor, past: Tensor, rows: Tensor, slots: Tensor, places: Tensor
    ) -> tuple[Tensor, Tensor]:
        text = EncodedBatch(states, mask.bool())
        decoded, memory = self.model.decoder.step(x, past, Grid(slots, places), text)
        return self.model.queries(decoded, self.model.pool(text).index_select(0, rows)), memory


def _check(model: HierarchicalClassifier) -> None:
    if not isinstance(model, EncoderClassifier):
        raise HidecError("Only HiDEC and flat models can be exported. Seq2Tree's search needs T5's cache in PyTorch.")
    if isinstance(model.encoder, BiGruModel) or not getattr(model.config, "hierarchy_mask", True):
        raise HidecError("A model with the BiGRU, or without the hierarchy mask, cannot be exported.")
    if not getattr(model.tokenizer, "is_fast", False):
        raise HidecError("The export needs a tokenizer of the tokenizers library, and this model's is not one.")


def _write_graphs(model: Any, folder: Path) -> None:
    """The samples' sizes all differ, so that no two axes are taken for one."""
    size, text_axes = model.config.hidden_size, ("texts", "length")
    mask = (torch.arange(4) < torch.tensor([[4], [2]])).long()
    inputs = {"input_ids": (torch.ones_like(mask), text_axes), "attention_mask": (mask, text_axes)}
    _write_graph(_Encoder(model), inputs, ["states"], folder / ENCODER_FILE)
    text = {"states": (torch.ones(2, 4, size), text_axes), "mask": (mask, text_axes)}
    if not isinstance(model, HiDecForHierarchicalClassification):
        _write_graph(_FlatHead(model), text, ["logits"], folder / HEAD_FILE)
        return
    rows = np.array([0, 0, 0, 0, 0, 1, 1])
    grid = Grid.of(rows, 2, model.device)
    paths = {
        "x": (torch.ones(7, 3, size), ("paths",)),
        "past": (torch.ones(7, 6, *model.decoder.memory_shape), ("paths", "depth")),
        "rows": (torch.from_numpy(rows), ("paths",)),
        "slots": (grid.slots, ("texts", "width")),
        "places": (grid.places, ("paths",)),
    }
    _write_graph(_DecoderStep(model), text | paths, ["queries", "memory"], folder / HEAD_FILE)


def _write_graph(
    module: nn.Module, inputs: Mapping[str, tuple[Tensor, tuple[str, ...]]], outputs: list[str], file: Path
) -> None:
    """Each input is a sample, and the names of its leading axes, whose sizes are left open."""
    program = torch.onnx.export(
        module.eval(),
        tuple(sample for sample, _ in inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=[dict(enumerate(axes)) for _, axes in inputs.values()],
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    program.model.graph.metadata_props.clear()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # These hold stack traces, with this machine's paths.
    program.save(file)


def _quantise(file: Path) -> None:
    """Weights get 7 bits, because 8 can overflow on a processor without VNNI."""
    graph = import_extra("onnx", "onnx").load(file)
    del graph.graph.value_info[:]  # The quantiser infers the shapes itself, and stumbles over the exporter's.
    options = {"op_types_to_quantize": ["MatMul"], "per_channel": True, "reduce_range": True}
    import_extra("onnxruntime.quantization", "onnx").quantize_dynamic(graph, file, **options)


def _write_data(model: Any, folder: Path, int8: bool) -> None:
    config, taxonomy = model.config, model.taxonomy
    settings = {name: getattr(config, name) for name in SETTINGS if hasattr(config, name)}
    settings |= {"format_version": FORMAT_VERSION, "int8": int8}
    settings |= {"pad_id": model.pad_id, "closing_tokens": model.closing_tokens}
    tables = {} if model.lexicon is None else model.lexicon._asdict()
    if isinstance(model, HiDecForHierarchicalClassification):
        settings["memory_shape"] = model.decoder.memory_shape
        absent = {"level_embeddings": (taxonomy.depth + 2, 1), "label_biases": (taxonomy.root + 1, 2)}
        for name in ("label_embeddings", *absent):
            table = getattr(model, name)
            tables[name] = np.zeros(absent[name], np.float32) if table is None else table.weight.detach().numpy()
    else:
        tables["may_end"] = model.may_end.numpy()
    (folder / TABLES_FILE).write_bytes(save(tables))  # `save_file` would make it private.
    settings["digests"] = digests_of(folder.iterdir(), taxonomy, model.tokenizer.backend_tokenizer.get_vocab())
    taxonomy.save(folder / TAXONOMY_FILE)
    model.call_tokenizer("a", config.read_tokens)  # This sets the truncation, and turns the padding off.
    model.tokenizer.backend_tokenizer.save(os.fspath(folder / "tokenizer.json"))
    (folder / EXPORT_FILE).write_text(json.dumps(settings, indent=2) + "\n", "utf-8")


def _compare(model: HierarchicalClassifier, exported: OnnxClassifier) -> None:
    """An encoder may trace without an error and still keep its sample's shape."""
    names = model.taxonomy.names
    texts = [names[0], " ".join(names[:40]), names[-1]]
    scores = ([answer["score"] for row in own.predict(texts, top_k=1) for answer in row] for own in (model, exported))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected, found = scores
    if len(expected) != len(found) or not np.allclose(expected, found, atol=1e-3):
        raise HidecError("The exported model gives other scores than the checkpoint, so it was not saved.")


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
