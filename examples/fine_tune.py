"""Teach a Hugging Face language model a few sentences, and let it continue one. Needs `pip install transformers`."""

import argparse
from typing import Any

import jtensor as torch

SENTENCES = [
    "The film was great, and the plot was never dull.",
    "jtensor runs PyTorch programs on JAX.",
    "jtensor records each op, and compiles many at once.",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--steps", type=int, default=15)
    options = parser.parse_args()

    torch.alias_as_torch()  # before any library imports torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.eos_token
    model: Any = AutoModelForCausalLM.from_pretrained(options.model)
    batch = tokenizer([each + tokenizer.eos_token for each in SENTENCES], padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)  # padding counts for nothing

    optimizer = torch.optim.AdamW(model.train().parameters(), lr=2e-4)
    for step in range(options.steps):
        loss = model(**batch, labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step} loss {loss.item():.3f}")

    prompt = tokenizer("jtensor runs", return_tensors="pt")
    tokens = model.eval().generate(**prompt, max_new_tokens=12, pad_token_id=tokenizer.eos_token_id)
    print(tokenizer.decode(tokens[0], skip_special_tokens=True))


if __name__ == "__main__":
    main()
