"""Runs a frozen encoder once per text, and keeps its states on disk in half precision."""

import shutil
from pathlib import Path

import torch
from accelerate import Accelerator

from constrained_generation.errors import HidecError

from ..progress import Progress
from .corpus import Corpus

HALF_MAX = torch.finfo(torch.float16).max


def cache_states(corpus: Corpus, file: Path, accelerator: Accelerator, progress: Progress) -> None:
    """Fill `file`, unless an earlier run did, and have `corpus` read from it. The processes share the work."""
    done = file.exists()
    accelerator.wait_for_everyone()
    if not done:
        draft, token_bytes = file.with_suffix(".draft"), 2 * corpus.model.config.hidden_size
        if accelerator.is_main_process:
            draft.write_bytes(b"")
            needed, free = corpus.offsets[-1] * token_bytes, shutil.disk_usage(file.parent).free
            if needed > free:
                raise HidecError(
                    f"The encoded texts need {needed / 2**30:.1f} GiB in {file.parent}, where {free / 2**30:.1f} are "
                    "free. Put --output on a larger disk, or lower --max-tokens."
                )
        accelerator.wait_for_everyone()
        bar = progress.bar(f"Encoding {file.stem} texts", int(corpus.offsets[-1]) // accelerator.num_processes, "token")
        with corpus.model.inference(), draft.open("r+b") as output, bar:
            for rows, batch in corpus.share(accelerator):
                states = corpus.model.encode(**batch).states.clamp(-HALF_MAX, HALF_MAX).half().cpu().numpy()
                for row, own in zip(rows, states, strict=True):
                    output.seek(corpus.offsets[row] * token_bytes)
                    output.write(own[: corpus.lengths[row]].tobytes())
                bar.update(int(corpus.lengths[rows].sum()))
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            draft.replace(file)
        accelerator.wait_for_everyone()
    corpus.cache = file
