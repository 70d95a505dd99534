"""Runs the encoder once per text, and keeps its states on disk in half precision."""

import shutil
from pathlib import Path

import torch
from accelerate import Accelerator

from constrained_generation.arrays import offsets_of
from constrained_generation.errors import HidecError
from modeling_hidec.manifest.parts import file_digest
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus

HALF_MAX = torch.finfo(torch.float16).max
HALF_BYTES = 2


def cache_states(corpus: Corpus, file: Path, accelerator: Accelerator, progress: Progress, reuse: bool = True) -> None:
    """Fill `file`, and have `corpus` read from it. Processes share the work.

    Args:
        reuse: Keep a file that an earlier run left whole. Only a frozen encoder is sure to give the same states.
    """
    corpus.cache_offsets = offsets_of(corpus.lengths)[:-1]
    checksum = file.with_suffix(".digest")
    is_whole = reuse and file.exists() and checksum.exists() and checksum.read_bytes() == file_digest(file).encode()
    if reuse and file.exists() and not is_whole:
        progress.say(f"{file} is damaged, so the texts are encoded again.")
    accelerator.wait_for_everyone()
    if not is_whole:
        draft = file.with_suffix(".draft")
        if accelerator.is_main_process:
            file.unlink(missing_ok=True)
            draft.write_bytes(b"")
            _check_room(corpus, file.parent)
        accelerator.wait_for_everyone()
        _encode(corpus, draft, accelerator, progress)
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            checksum.write_text(file_digest(draft), "utf-8")
            draft.replace(file)
        accelerator.wait_for_everyone()
    corpus.cache = file


def _check_room(corpus: Corpus, folder: Path) -> None:
    needed = corpus.lengths.sum() * corpus.model.config.hidden_size * HALF_BYTES
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise HidecError(
            f"The encoded texts need {needed / 2**30:.1f} GiB of disk space in {folder}, where {free / 2**30:.1f} are "
            "free. Make room and repeat the command, put --output on a larger disk, or lower --max-tokens."
        )


def _encode(corpus: Corpus, file: Path, accelerator: Accelerator, progress: Progress) -> None:
    model = corpus.model
    token_bytes = model.config.hidden_size * HALF_BYTES
    own_tokens = int(corpus.lengths.sum()) // accelerator.num_processes
    bar = progress.bar(f"Encoding {file.stem} texts", own_tokens, "token")
    with model.inference(), file.open("r+b") as output, bar:
        for rows, inputs in corpus.share(accelerator):
            states = model.encode(**inputs).states.clamp(-HALF_MAX, HALF_MAX).half().cpu().numpy()
            for row, own in zip(rows, states, strict=True):
                output.seek(corpus.cache_offsets[row] * token_bytes)
                output.write(own[: corpus.lengths[row]].tobytes())
            bar.update(int(corpus.lengths[rows].sum()))
