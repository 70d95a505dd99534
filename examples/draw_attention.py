"""Draw HiDEC's two attention heat maps: `python examples/draw_attention.py CHECKPOINT TEXT OUTPUT.png`.

This needs the `plot` extra.
"""

import sys

from matplotlib.figure import Figure

from modeling_hidec import load

checkpoint, text, image = sys.argv[1:]
model = load(checkpoint, "cpu")
[tokens] = model.tokenize([text])
output = model(**model.collate([{"input_ids": tokens}]), output_attentions=True)
sequence, words = output.sequences[0], model.tokenizer.convert_ids_to_tokens(tokens)

figure = Figure(figsize=(4 + 0.2 * (len(sequence) + len(words)), 2 + 0.2 * len(sequence)), layout="constrained")
maps = {
    "Hierarchy-aware masked self-attention": (output.attentions, sequence),
    "Text-hierarchy attention": (output.cross_attentions, words),
}
panels = figure.subplots(1, 2, sharey=True, width_ratios=[len(sequence), len(words)])
for panel, (title, (layers, columns)) in zip(panels, maps.items(), strict=True):
    weights = layers[-1][0].mean(0).detach().numpy()  # The last layer, averaged over its heads.
    drawn = panel.imshow(weights, cmap="Blues", vmin=0, vmax=0.3, aspect="auto")  # Clipped at 0.3, as in the paper.
    panel.set_title(title, fontsize=10)
    panel.set_xticks(range(len(columns)), columns, rotation=90, fontsize=8, parse_math=False)
    panel.set_yticks(range(len(sequence)), sequence, fontsize=8, parse_math=False)
figure.colorbar(drawn)
figure.savefig(image, dpi=80)
