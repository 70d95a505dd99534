"""Runs a frozen encoder once per text, and keeps its states on disk in half precision."""

import shutil
from pathlib import Path

import torch
from accelerate import Accelerator

from constrained_generation.errors import HidecError
from modeling_hidec.models.storage.digests import file_digest
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus

HALF_MAX = torch.finfo(torch.float16).max


def cache_states(corpus: Corpus, file: Path, accelerator: Accelerator, progress: Progress) -> None:
    """Fill `file`, unless an earlier run left it whole, and have `corpus` read from it. Processes share the work."""
    checksum = file.with_suffix(".digest")
    done = file.exists() and checksum.exists() and checksum.read_bytes() == file_digest(file).encode()
    if file.exists() and not done:
        progress.say(f"{file} is damaged, so the texts are encoded again.")
    accelerator.wait_for_everyone()
    if not done:
        draft, token_bytes = file.with_suffix(".draft"), 2 * corpus.model.config.hidden_size
        if accelerator.is_main_process:
            file.unlink(missing_ok=True)
            draft.write_bytes(b"")
            needed, free = corpus.offsets[-1] * token_bytes, shutil.disk_usage(file.parent).free
            if needed > free:
                raise HidecError(
                    f"The encoded texts need {needed / 2**30:.1f} GiB in {file.parent}, where {free / 2**30:.1f} are "
                    "free. Make room and repeat the command, put --output on a larger disk, or lower --max-tokens."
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
            checksum.write_text(file_digest(draft), "utf-8")
            draft.replace(file)
        accelerator.wait_for_everyone()
    corpus.cache = file
