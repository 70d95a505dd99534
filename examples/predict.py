"""Share a table among processes: `accelerate launch examples/predict.py MODEL FILE --output FILE`.

The arguments are those of `hidec predict`.
"""

import sys

from modeling_hidec.cli import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
