"""Hold an untrained chat model to a taxonomy: `python examples/constrain_a_chat_model.py`."""

from transformers import AutoModelForCausalLM, AutoTokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor, classify

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(name)
paths = ["Billing > Refund", "Billing > Invoice", "Delivery > Late", "Delivery > Damaged"]
taxonomy = Taxonomy.from_paths(paths)
ticket = "My parcel is a week late."

# With the model's own `generate`, the processor allows only the tokens of a path.
chat = [{"role": "user", "content": f"Name the topic of this ticket: {ticket}"}]
inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
processor = TaxonomyLogitsProcessor(taxonomy, tokenizer)
output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=16)
[parsed] = processor.parse(output)
print(parsed)

# `classify` writes the prompt too, and ranks the paths by their probability.
[answers] = classify(model, tokenizer, taxonomy, [ticket], num_beams=4)
for answer in answers:
    print(f"{answer['score']:.2f} {answer['label']}")
