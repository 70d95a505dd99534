"""Fine-tune a checkpoint with the stock `Trainer`.

Run `python examples/stock_trainer.py CHECKPOINT TABLE.csv OUTPUT`.
This needs transformers, accelerate and datasets, but not the hidec package.
"""

import sys

from datasets import Dataset
from transformers import AutoModel, Trainer, TrainingArguments

checkpoint, table, output = sys.argv[1:]
model = AutoModel.from_pretrained(checkpoint, trust_remote_code=True)
rows = Dataset.from_csv(table)
features = Dataset.from_dict(model.prepare(rows["text"], rows["label"]))

arguments = TrainingArguments(
    output,
    num_train_epochs=1,
    learning_rate=5e-5,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    model, arguments, data_collator=model.collate, train_dataset=features, compute_metrics=model.compute_metrics
)
trainer.train()
print("On the training rows:", trainer.evaluate(features))
trainer.save_model()
