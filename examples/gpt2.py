"""Generate text with GPT-2's published weights. Needs the extra `gpt2`.

python examples/gpt2.py "The meaning of life is" --tokens 30
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import jtensor as torch
from jtensor import Tensor, nn
from jtensor.nn import functional as F

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
# Settings of the wider GPT-2 family that this model has only one way.
FIXED_SETTINGS = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}

LayerCache = tuple[Tensor, Tensor]  # keys and values


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, cache: LayerCache, start: int, visible: Tensor) -> Tensor:
        query, key, value = self.c_attn(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        keys, values = cache
        keys[:, :, start : start + x.size(1)] = key
        values[:, :, start : start + x.size(1)] = value
        mixed = F.scaled_dot_product_attention(query, keys, values, attn_mask=visible)
        projected: Tensor = self.c_proj(mixed.transpose(1, 2).flatten(2))
        return projected


class Block(nn.Module):
    def __init__(self, width: int, inner: int, heads: int, eps: float) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn = Attention(width, heads)
        self.mlp = nn.Sequential()
        self.mlp.c_fc = nn.Linear(width, inner)
        self.mlp.act = nn.GELU("tanh")
        self.mlp.c_proj = nn.Linear(inner, width)

    def forward(self, x: Tensor, cache: LayerCache, start: int, visible: Tensor) -> Tensor:
        x = x + self.attn(self.ln_1(x), cache, start, visible)
        output: Tensor = x + self.mlp(self.ln_2(x))
        return output


class GPT2(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, eps, self.heads = config["n_embd"], config["layer_norm_epsilon"], config["n_head"]
        inner = config.get("n_inner") or 4 * width
        self.end_of_text: Any = config.get("eos_token_id")
        self.wte, self.wpe = nn.Embedding(config["vocab_size"], width), nn.Embedding(config["n_positions"], width)
        self.h = nn.ModuleList(Block(width, inner, self.heads, eps) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, eps)

    def new_cache(self, batch: int, length: int) -> list[LayerCache]:
        """Return room for each layer's keys and values. Its size is fixed, so every step has the same shapes."""
        limit, width = self.wpe.weight.shape
        if length > limit:
            raise ValueError(f"the prompt and the new tokens come to {length}, and the model holds at most {limit}")
        shape = batch, self.heads, length, width // self.heads
        return [(self.wpe.weight.new_zeros(shape), self.wpe.weight.new_zeros(shape)) for _ in self.h]

    def forward(self, tokens: Tensor, cache: list[LayerCache], start: int = 0) -> Tensor:
        """Return the logits for tokens at positions from `start`, and write their keys and values to the cache."""
        positions = torch.arange(tokens.size(1), device=tokens.device) + start
        visible = torch.arange(cache[0][0].size(2), device=tokens.device) <= positions[:, None]
        x = self.wte(tokens) + self.wpe(positions)
        for block, layer_cache in zip(self.h, cache):
            x = block(x, layer_cache, start, visible)
        return F.linear(self.ln_f(x), self.wte.weight)


def load(source: str, device: str = "cpu") -> tuple[GPT2, Tokenizer]:
    """Return the model and its tokenizer, from a folder or a name on the Hugging Face hub."""
    folder = Path(source if Path(source).is_dir() else snapshot_download(source, allow_patterns=FILES))
    if missing := [name for name in FILES if not (folder / name).exists()]:
        raise FileNotFoundError(f"{source} has no {' or '.join(missing)}")
    config = json.loads((folder / "config.json").read_bytes())
    if other := {key: config[key] for key, ours in FIXED_SETTINGS.items() if config.get(key, ours) != ours}:
        raise ValueError(f"this example cannot run a model with {other}")

    weights = {}
    for name, array in load_file(folder / "model.safetensors").items():
        if not name.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight")):  # masks, and a copy of wte
            array = array.T if ".c_" in name else array  # the file has these as (inputs, outputs)
            weights[name.removeprefix("transformer.")] = torch.tensor(array, dtype=torch.float32, device=device)
    with torch.device("meta"):
        model = GPT2(config)
    model.load_state_dict(weights, assign=True)
    return model.eval(), Tokenizer.from_file(str(folder / "tokenizer.json"))


@torch.no_grad()
def generate(model: GPT2, prompt: list[int], count: int, temperature: float = 0.0) -> Iterator[int]:
    """Yield up to `count` tokens that follow the prompt's. At temperature 0, each is the likeliest."""
    cache, start = model.new_cache(1, len(prompt) + count), 0
    tokens = torch.tensor([prompt], device=model.wte.weight.device)
    for _ in range(count):
        logits = model(tokens, cache, start)[:, -1]
        start += tokens.size(1)
        tokens = (logits / temperature).softmax(-1).multinomial(1) if temperature else logits.argmax(-1, keepdim=True)
        token = int(tokens.item())
        yield token
        if token == model.end_of_text:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=str(__doc__).splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tokens", type=int, default=30, help="how many to generate, at most")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 always takes the likeliest token")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if options.tokens < 0 or options.temperature < 0:
        parser.error("--tokens and --temperature cannot be negative")

    model, tokenizer = load(options.model, options.device)
    prompt = tokenizer.encode(options.prompt).ids or [model.end_of_text]
    print(tokenizer.decode([*prompt, *generate(model, prompt, options.tokens, options.temperature)]))


if __name__ == "__main__":
    main()
