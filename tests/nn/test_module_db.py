"""Every layer and loss against PyTorch, on the samples of PyTorch's own module database."""

import copy
import functools
import inspect
import os
import random
import sys
import warnings

import numpy as np
import pytest
import torch
from oracle import agree, gradients
from torch.testing._internal.common_modules import module_db

import jtensor

SAMPLES_PER_CASE = int(os.environ.get("JTENSOR_MODULE_SAMPLES", "3"))

# Class name to the reason why it differs from PyTorch.
EXPECTED_FAILURES: dict[str, str] = {}


def translate(value, library, seen):
    """Rebuild a sample's argument for `library`, keeping repeated tensors as one object."""
    if isinstance(value, torch.Tensor):
        if id(value) not in seen:
            seen[id(value)] = library.tensor(value.detach().numpy()).requires_grad_(value.requires_grad)
        return seen[id(value)]
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return library.nn.utils.rnn.PackedSequence(*translate(tuple(value), library, seen))
    if isinstance(value, torch.nn.Module):
        return rebuild_module(value, library)
    if isinstance(value, torch.nn.LinearCrossEntropyOptions):
        names = inspect.signature(type(value)).parameters
        return library.nn.LinearCrossEntropyOptions(*(translate(getattr(value, n), library, seen) for n in names))
    if isinstance(value, torch.dtype):
        return getattr(library, str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, dict):
        return {key: translate(item, library, seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(translate(item, library, seen) for item in value)
    if callable(value) and getattr(torch.nn.functional, value.__name__, None) is value:
        return getattr(library.nn.functional, value.__name__)
    return value


def rebuild_module(module, library):
    if library is torch:
        return copy.deepcopy(module)
    assert isinstance(module, torch.nn.TransformerEncoderLayer), f"no way to rebuild {module}"
    attention = module.self_attn
    # The original was drawn before the seed was set, so this must not advance the generator.
    copied = library.nn.utils.skip_init(
        library.nn.TransformerEncoderLayer,
        attention.embed_dim,
        attention.num_heads,
        module.linear1.out_features,
        module.dropout.p,
        translate(module.activation, library, {}),
        module.norm1.eps,
        attention.batch_first,
        module.norm_first,
        module.linear1.bias is not None,
        dtype=translate(module.linear1.weight.dtype, library, {}),
    )
    copied.load_state_dict(translate(module.state_dict(), library, {}))
    return copied


def tensors_in(value, library):
    if isinstance(value, library.Tensor):
        return [value]
    return [t for item in value for t in tensors_in(item, library)] if isinstance(value, list | tuple) else []


def observe(library, name, sample, training):
    build, call, inputs = sample.constructor_input, sample.forward_input, {}
    module = getattr(library.nn, name)(*translate(build.args, library, {}), **translate(build.kwargs, library, {}))
    module.double().train(training)
    is_lazy = library.nn.parameter.is_lazy
    initial = {key: repr(value) if is_lazy(value) else value.clone() for key, value in module.state_dict().items()}
    output = module(*translate(call.args, library, inputs), **translate(call.kwargs, library, inputs))
    weights = np.random.default_rng(0)
    differentiable = [tensor for tensor in tensors_in(output, library) if tensor.requires_grad]
    if differentiable:
        sum((t * library.tensor(weights.normal(size=tuple(t.shape)))).sum() for t in differentiable).backward()
    return {
        "repr": repr(module),
        "initial state": initial,
        "output": output,
        "final state": module.state_dict(),
        "metadata": module.state_dict()._metadata,
        "parameter gradients": gradients(module),
        "input gradients": [tensor.grad for tensor in inputs.values()],
    }


def cases():
    for info in module_db:
        name = info.module_cls.__name__
        marks = [pytest.mark.xfail(reason=EXPECTED_FAILURES[name])] if name in EXPECTED_FAILURES else []
        for training in (True, False) if info.train_and_eval_differ else (True,):
            yield pytest.param(info, training, id=f"{name}-{'train' if training else 'eval'}", marks=marks)


@pytest.mark.parametrize(("info", "training"), list(cases()))
def test_layer_agrees_with_pytorch(info, training):
    name = info.module_cls.__name__
    torch.manual_seed(0)
    random.seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples = list(
            info.module_inputs_func(info, device="cpu", dtype=torch.float64, requires_grad=True, training=training)
        )
    assert samples
    for sample in random.Random(name).sample(samples, min(len(samples), SAMPLES_PER_CASE)):
        agree(functools.partial(observe, name=name, sample=sample, training=training), rtol=1e-7, atol=1e-8)


def public_layers():
    classes = {name: value for name, value in vars(torch.nn).items() if inspect.isclass(value)}
    return sorted(
        {name for name, value in classes.items() if issubclass(value, torch.nn.Module)}
        - {"Container", "CrossMapLRN2d", "DataParallel"}
    )


def arguments_of(function):
    return [
        (argument.name, argument.kind, getattr(argument.default, "__name__", argument.default))
        for argument in inspect.signature(function).parameters.values()
    ]


@pytest.mark.parametrize("name", public_layers())
def test_signature_and_public_bases_match(name):
    ours, theirs = getattr(jtensor.nn, name), getattr(torch.nn, name)
    # PyTorch's RNN hides its real arguments behind *args.
    if name != "RNN":
        assert arguments_of(ours.__init__) == arguments_of(theirs.__init__)
    if theirs.forward is not torch.nn.Module.forward:
        assert arguments_of(ours.forward) == arguments_of(theirs.forward)
    assert getattr(sys.modules[theirs.__module__.replace("torch", "jtensor")], name) is ours
    assert {base.__name__ for base in theirs.__mro__} <= {base.__name__ for base in ours.__mro__}
