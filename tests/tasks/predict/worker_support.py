"""What a worker runs in the tests. It imports this file, which therefore needs no torch."""

import os
import warnings

from constrained_generation.errors import HidecError


def process_ids(rows):
    if rows == ["bad"]:
        raise HidecError("A bad row.")
    if rows == ["odd"]:
        warnings.warn("Take care.", stacklevel=1)
    return [os.getpid()] * len(rows)
