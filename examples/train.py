"""Train on one device or many: `accelerate launch examples/train.py TRAIN --output DIR`.

The arguments are those of `hidec train`.
"""

import sys

from modeling_hidec.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
