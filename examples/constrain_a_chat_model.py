"""Hold an untrained chat model to a taxonomy: `python examples/constrain_a_chat_model.py`."""

from transformers import AutoModelForCausalLM, AutoTokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor, classify

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
model, tokenizer = AutoModelForCausalLM.from_pretrained(name, dtype="float32"), AutoTokenizer.from_pretrained(name)
taxonomy = Taxonomy.from_paths(["Billing > Refund", "Billing > Invoice", "Delivery > Late", "Delivery > Damaged"])
ticket = "My parcel is a week late."

chat = [{"role": "user", "content": f"Name the topic of this ticket: {ticket}"}]
inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
processor = TaxonomyLogitsProcessor(taxonomy, tokenizer)
[parsed] = processor.parse(model.generate(**inputs, logits_processor=[processor], max_new_tokens=16))
print(parsed)

for answer in classify(model, tokenizer, taxonomy, [ticket], num_beams=4)[0]:
    print(f"{answer['score']:.2f} {answer['label']}")
