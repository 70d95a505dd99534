"""Draw HiDEC's two attention heat maps.

Run `python examples/draw_attention.py CHECKPOINT TEXT OUTPUT.png`. This needs the `plot` extra.
"""

import sys

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from torch import Tensor

from modeling_hidec import load

INCHES_PER_CELL = 0.2
MAX_WEIGHT = 0.3
"""Colours are clipped at this attention weight, as in the paper."""


def draw(
    panel: Axes,
    title: str,
    attention: Tensor,
    rows: list[str],
    columns: list[str],
) -> AxesImage:
    """Draw the mean over the heads of one text's `[1, heads, rows, columns]` attention."""
    weights = attention[0].mean(dim=0).detach().numpy()
    heat_map = panel.imshow(weights, cmap="Blues", vmin=0, vmax=MAX_WEIGHT, aspect="auto")
    panel.set_title(title, fontsize=10)
    panel.set_xticks(range(len(columns)), columns, rotation=90, fontsize=8, parse_math=False)
    panel.set_yticks(range(len(rows)), rows, fontsize=8, parse_math=False)
    return heat_map


checkpoint, text, image = sys.argv[1:]
model = load(checkpoint, "cpu")
[tokens] = model.tokenize([text])
batch = model.collate([{"input_ids": tokens}])
output = model(**batch, output_attentions=True)
[sequence] = output.sequences
words = model.tokenizer.convert_ids_to_tokens(tokens)

width = 4 + INCHES_PER_CELL * (len(sequence) + len(words))
height = 2 + INCHES_PER_CELL * len(sequence)
figure = Figure(figsize=(width, height), layout="constrained")
panels = figure.subplots(1, 2, sharey=True, width_ratios=[len(sequence), len(words)])
left, right = panels

# Both maps show the decoder's last layer.
draw(left, "Hierarchy-aware masked self-attention", output.attentions[-1], sequence, sequence)
heat_map = draw(right, "Text-hierarchy attention", output.cross_attentions[-1], sequence, words)
figure.colorbar(heat_map)
figure.savefig(image, dpi=80)
