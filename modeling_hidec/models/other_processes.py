"""What a PyTorch model or its pipeline needs in order to run in another process."""

import operator
import os
from functools import cache, partial
from typing import Any

import torch


@cache
def run_forks_in_one_thread() -> None:
    """Call this before torch computes. A fork inherits none of OpenMP's threads, and would wait for them for ever."""
    if hasattr(os, "fork"):
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


class PicklableRemoteCode:
    """A checkpoint's code lies in transformers' cache of modules, from which a fresh process cannot import."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        if __name__.startswith("modeling_hidec."):
            return super().__reduce_ex__(protocol)
        return _Constructor(), (type(self),), self.__getstate__()


class _Constructor:
    """Stands for `object.__new__`. A pickle names it before the class, so it can first make that class importable."""

    def __call__(self, kind: type) -> Any:
        return object.__new__(kind)

    def __reduce__(self) -> Any:
        return operator.getitem, ([_ModulesOnPath(), object.__new__], 1)


class _ModulesOnPath:
    def __reduce__(self) -> Any:
        from transformers.dynamic_module_utils import init_hf_modules

        return init_hf_modules, ()
