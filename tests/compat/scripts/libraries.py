"""A PyTorch script that uses einops and safetensors. It writes the first file named, and reads the second."""

import sys

import einops
import safetensors.torch as st
import torch
from einops.layers.torch import EinMix, Rearrange, Reduce
from safetensors import safe_open

written, read = sys.argv[1:]
torch.manual_seed(0)

x = torch.rand(2, 3, 4, requires_grad=True)
print(einops.rearrange(x, "a b (c d) -> (a d) c b", d=2), einops.repeat(x[0, 0], "c -> 2 c"))
print([einops.reduce(x.detach(), "a b c -> b", how) for how in ("min", "max", "sum", "mean", "prod", "any")])
packed, shapes = einops.pack([x, x[:, 0]], "a *")
print(
    einops.einsum(x, x, "a b c, a b c -> a"), shapes, einops.unpack(packed, shapes, "a *")[1], einops.asnumpy(x).shape
)
layers = torch.nn.Sequential(
    Rearrange("a b c -> a c b"), EinMix("a c b -> a c d", "b d", "d", b=3, d=2), Reduce("a c d -> a d", "max")
)
layers(x).sum().backward()
print(layers, x.grad)

row = torch.arange(6.0) * 2
kinds = torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int8, torch.bool, torch.complex64
tensors = {str(kind): row.to(kind).view(2, 3) for kind in kinds}
tensors |= {"first": row[:2], "rest": row[2:], "scalar": row.sum(), "empty": torch.ones(0, 2), "weight": x}
tensors["turned"] = row.view(2, 3).t().contiguous()
st.save_file(tensors, written, {"note": "é"})
print(st.save(tensors).hex(), row.add_(1))
for loaded in (st.load_file(read), st.load_file(read, backend="pread"), st.load(st.save(tensors))):
    print(sorted(loaded.items()), loaded["rest"].mul_(2), loaded["first"])
with safe_open(read, "pt") as file:
    print(file.metadata(), file.get_tensor("rest"), file.get_slice("turned")[1:, :1])
for refused in ({"a": row, "b": row[1:]}, {"a": row[::2]}):
    try:
        st.save(refused)
    except (RuntimeError, ValueError) as error:
        print(type(error))


def tied():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    return model


saved, restored = tied(), tied()
st.save_model(saved, written + ".model")
print(st.load_model(restored, written + ".model"), restored.state_dict())
