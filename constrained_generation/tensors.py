"""Helpers for torch, for ragged data in flat tensors."""

from torch import Tensor


def group_logsumexp(logits: Tensor, owners: Tensor, groups: int) -> Tensor:
    """`[groups]`: the log of the summed exponentials of each group's logits.

    `logits` and `owners`, which holds each logit's group, are `[items]`. No group may be empty.
    """
    zeros = logits.new_zeros(groups)
    maxima = zeros.scatter_reduce(0, owners, logits.detach(), "amax", include_self=False)
    exponentials = (logits - maxima[owners]).exp()
    sums = zeros.index_add(0, owners, exponentials)
    return maxima + sums.log()
