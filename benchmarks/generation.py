"""Time transformers' greedy `generate`, each side in a process of its own. Run nothing else meanwhile.

Prints a Markdown table. Loading is `AutoModelForCausalLM.from_pretrained` and one forward pass, since either library
may put work off until then. It is also given without the import of the model's code, which that call makes.
"""

import argparse
import json
import sys
import time

from sides import in_new_process

MODELS = (
    "distilbert/distilgpt2:float32",
    "HuggingFaceTB/SmolLM2-135M-Instruct:float32",
    "HuggingFaceTB/SmolLM2-135M-Instruct:bfloat16",
)
PROMPT = "The meaning of life is"


def measure(side, name, dtype, options):
    if side != "PyTorch":
        import jtensor

        jtensor.alias_as_torch()
    import torch
    import transformers

    device = "cuda" if side == "emulated" else options.device
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").to(device)
    called = time.perf_counter()
    architecture = transformers.AutoConfig.from_pretrained(name).architectures[0]
    kind = getattr(transformers, architecture)  # which imports its code
    start = time.perf_counter()
    model = kind.from_pretrained(name, dtype=getattr(torch, dtype), local_files_only=True).to(device)
    with torch.no_grad():
        model(**prompt).logits.sum().item()
    found, programs = {"loading": [time.perf_counter() - each for each in (called, start)], "rates": []}, []

    def count(tokens, scores):
        programs.append(torch.runtime.stats()["compilations"])
        return scores

    settings = {"min_new_tokens": options.tokens, "max_new_tokens": options.tokens, "do_sample": False}
    settings |= {"logits_processor": [count] if side == "emulated" else [], "pad_token_id": 0}
    for _ in range(1 if side == "emulated" else 1 + options.repeats):
        start = time.perf_counter()
        found["tokens"] = model.generate(**prompt, **settings)[0].tolist()
        found["rates"].append(options.tokens / (time.perf_counter() - start))
    return found | {"programs": programs and [programs[-1], programs[-1] - programs[options.tokens // 2]]}


def on_side(side, model):
    return in_new_process(__file__, *sys.argv[1:], "--side", side, model, JTENSOR_EMULATE="cuda" * (side == "emulated"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, metavar="name:dtype")
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3, help="further runs, of which the fastest counts as warm")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--emulate", action="store_true", help="also count the programs on an emulated GPU")
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        return print(json.dumps(measure(options.side[0], *options.side[1].split(":"), options)))
    from huggingface_hub import snapshot_download

    print("| Model | Loading, s | Without the import | First run, tokens/s | Warm | Same tokens | Programs, late |")
    print("|---|--:|--:|--:|--:|---|--:|")
    for model in options.models:
        snapshot_download(model.partition(":")[0], allow_patterns=["*.json", "*.txt", "model.safetensors"])
        both = [on_side(side, model) for side in ("PyTorch", "jtensor")]
        figures = zip(*((*each["loading"], each["rates"][0], max(each["rates"][1:])) for each in both))
        cells = [f"{theirs:.3g} / {ours:.3g}" for theirs, ours in figures]
        cells.append("yes" if both[0]["tokens"] == both[1]["tokens"] else "no")
        cells.append(", ".join(map(str, on_side("emulated", model)["programs"])) if options.emulate else "")
        print(f"| {model.rpartition('/')[2].replace(':', ', ')} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
