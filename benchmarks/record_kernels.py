"""Write kernel_calls.jsonl, for kernel_sweep.py: the calls that models of transformers, timm and torchvision make.

Run it by `python -m jtensor`, in the environment of `make test-libraries`. Each model gets a small input and a large
one. Of each kind of call, the one that covers the most elements is kept, with the number of times that it is made.
"""

import collections
import json
import math
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from torch.nn import functional
from torch.overrides import TorchFunctionMode

FUNCTIONS = {
    *("conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d", "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"),
    *("batch_norm", "layer_norm", "group_norm", "gelu", "silu", "hardswish", "lstm", "scaled_dot_product_attention"),
    *("cross_entropy", "embedding", "linear", "interpolate"),
}


def described(value):
    if isinstance(value, torch.Tensor):
        bound = {} if value.is_floating_point() else {"high": int(value.max()) + 1}
        return {"shape": list(value.shape), "dtype": str(value.dtype)[6:], "grad": value.requires_grad} | bound
    return list(map(described, value)) if isinstance(value, list | tuple) else value


def kind_of(name, arguments):
    """Convolutions differ more among themselves than the other functions do."""
    if not name.startswith("conv") or "transpose" in name:
        return name
    x, weight, _, stride, _, _, groups = arguments
    if groups > 1:
        return f"{name}, {'depthwise' if weight.shape[1] == 1 else 'grouped'}"
    form = "pointwise" if math.prod(weight.shape[2:]) == 1 else "strided" if max(stride) > 1 else "plain"
    return f"{name}, {'tiny map' if x.shape[-1] <= 4 and form != 'pointwise' else form}"


class Recorder(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts, self.elements = collections.defaultdict(collections.Counter), collections.Counter()

    def __torch_function__(self, function, types, arguments=(), options=None):
        result, name = function(*arguments, **options or {}), function.__name__
        if name in FUNCTIONS and function in (getattr(functional, name, None), getattr(torch, name, None)):
            named = {key: described(each) for key, each in (options or {}).items()}
            own = arguments[:1] if name in ("hardswish", "silu") else arguments  # without `inplace`
            call = json.dumps([name, described(own), named])
            self.counts[kind_of(name, arguments)][call] += 1
            self.elements[call] += sum(each.numel() for each in (*arguments, result) if isinstance(each, torch.Tensor))
        return result


def on_images(make):
    return lambda large: make()(torch.randn(8, 3, *(128 if large else 32,) * 2))


def on_text(model_class, config, dtype=torch.float32):
    def run(large):
        tokens = torch.randint(config.vocab_size, (2, 128 if large else 8))
        model_class(config).to(dtype)(tokens, labels=tokens)

    return run


def decoding(large):
    with torch.no_grad():
        transformers.LlamaForCausalLM(LLAMA).bfloat16()(torch.ones(1, 64 if large else 1, dtype=torch.long))


def masks(large):
    torchvision.models.detection.mask_rcnn.MaskRCNNPredictor(256, 256, 8)(
        torch.randn(32 if large else 2, 256, 14, 14, requires_grad=True)
    )


def audio(large):
    transformers.EncodecModel(transformers.EncodecConfig()).decoder(torch.randn(2, 128, 75 if large else 8))


LLAMA = transformers.LlamaConfig(
    vocab_size=16000, hidden_size=576, intermediate_size=1536, num_hidden_layers=12, num_attention_heads=9
)
BERT = transformers.BertConfig(hidden_size=384, intermediate_size=1536, num_hidden_layers=6)
# Each model, and the kinds of call that are taken from it, by the start of their names.
MODELS = {
    "resnet18": (on_images(torchvision.models.resnet18), ("conv", "batch_norm", "max_pool", "adaptive")),
    "resnext50": (on_images(torchvision.models.resnext50_32x4d), ("conv2d, grouped", "conv2d, pointwise")),
    "mobilenet_v3": (on_images(torchvision.models.mobilenet_v3_large), ("conv2d, depthwise", "hardswish")),
    "densenet121": (on_images(torchvision.models.densenet121), ("avg_pool",)),
    "mask_rcnn": (masks, ("conv_transpose",)),
    "convnext": (on_images(lambda: timm.create_model("convnext_atto")), ("conv2d, depthwise", "layer_norm")),
    "resnet50_gn": (on_images(lambda: timm.create_model("resnet50_gn")), ("group_norm",)),
    "bert": (on_text(transformers.BertForMaskedLM, BERT), ("",)),
    "llama": (on_text(transformers.LlamaForCausalLM, LLAMA), ("scaled", "silu")),
    "llama_bfloat16": (decoding, ("linear",)),
    "encodec": (audio, ("lstm", "conv")),
}


def main():
    torch.manual_seed(0)
    with Path(__file__).with_name("kernel_calls.jsonl").open("w") as file:
        for model, (run, kinds) in MODELS.items():
            for large in (False, True):
                with Recorder() as recorder:
                    run(large)
                for kind, counts in recorder.counts.items():
                    if kind.startswith(kinds):
                        call = max(counts, key=recorder.elements.__getitem__)
                        print(json.dumps([model, kind, counts[call], *json.loads(call)]), file=file)


if __name__ == "__main__":
    main()
