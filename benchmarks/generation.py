"""Time greedy generation with distilgpt2, each side in a process of its own. Run nothing else meanwhile.

Prints a Markdown table of tokens per second. The first run includes compiling, and neither includes loading.
"""

import argparse
import importlib
import json
import os
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

MODEL, PROMPT = "distilbert/distilgpt2", "The meaning of life is"
EXAMPLE = Path(__file__).parent.parent / "examples" / "gpt2.py"


def example_on_jtensor(count, device):
    example = runpy.run_path(str(EXAMPLE))
    model, tokenizer = example["load"](MODEL, device)
    return lambda: list(example["generate"](model, tokenizer.encode(PROMPT).ids, count))


def example_on_pytorch(count, device):
    for submodule in ("", ".nn"):
        sys.modules["jtensor" + submodule] = importlib.import_module("torch" + submodule)
    return example_on_jtensor(count, device)


def transformers_on_pytorch(count, device):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL).to(device)
    prompt = AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").to(device)
    return lambda: model.generate(**prompt, max_new_tokens=count, do_sample=False)[
        0, prompt.input_ids.size(1) :
    ].tolist()


SIDES = {
    "gpt2.py on jtensor": example_on_jtensor,
    "gpt2.py on PyTorch": example_on_pytorch,
    "transformers on PyTorch": transformers_on_pytorch,
}


def measure(side, options):
    generate, rates = SIDES[side](options.tokens, options.device), []
    for _ in range(2 + options.repeats):
        start = time.perf_counter()
        tokens = generate()
        rates.append(len(tokens) / (time.perf_counter() - start))
    return {"tokens": tokens, "first": rates[0], "warm": statistics.median(rates[2:])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3, help="warm runs, of which the median is shown")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        print(json.dumps(measure(options.side, options)))
        return

    results = {}
    for side in SIDES:
        command = [sys.executable, __file__, *sys.argv[1:], "--side", side]
        cold = os.environ | {"JTENSOR_CACHE_DIR": ""}
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=cold)
        results[side] = json.loads(done.stdout.splitlines()[-1])
    print("| Tokens per second | First run | Warm | Same tokens as transformers |\n|---|---|---|---|")
    for side, result in results.items():
        same = result["tokens"] == results["transformers on PyTorch"]["tokens"]
        print(f"| {side} | {result['first']:.1f} | {result['warm']:.1f} | {'yes' if same else 'no'} |")


if __name__ == "__main__":
    main()
