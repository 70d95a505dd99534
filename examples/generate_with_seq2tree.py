"""Use Seq2Tree as a sequence-to-sequence model.

Run `python examples/generate_with_seq2tree.py CHECKPOINT TEXT`.
`hidec train examples/tickets.csv --model seq2tree --output CHECKPOINT` makes a checkpoint.
"""

import sys

from transformers import AutoModelForSeq2SeqLM

checkpoint, text = sys.argv[1:]
model = AutoModelForSeq2SeqLM.from_pretrained(checkpoint, trust_remote_code=True)
inputs = model.tokenizer([text], return_tensors="pt", return_token_type_ids=False)
sequences = model.generate(**inputs, num_beams=4)  # The model adds its own constraint.
print(model.parse(sequences))
print(model.predict([text], top_k=3))
