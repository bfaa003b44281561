"""What the tests of saving share."""

import io
import zipfile

from oracle import plain


def saved(library, value, **options):
    stream = io.BytesIO()
    library.save(value, stream, **options)
    return stream.getvalue()


def loaded(library, data, **options):
    return library.load(io.BytesIO(data), **options)


def rezipped(data, change=lambda name, content: content, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return stream.getvalue()


def training_state(library):
    """A tensor, a view of it, a parameter, a module, and an optimizer's state after a step."""
    library.manual_seed(0)
    base = library.arange(12.0).reshape(3, 4)
    parameter = library.nn.Parameter(library.tensor([1.5, -2.0], dtype=library.bfloat16))
    parameter.label = "kept"
    model = library.nn.Sequential(library.nn.Linear(4, 2), library.nn.BatchNorm1d(2), library.nn.ReLU())
    optimizer = library.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    model(base).square().sum().backward()
    optimizer.step()
    return {
        "base": base,
        "view": base.t()[1:, ::2],
        "parameter": parameter,
        "model": model,
        "optimizer": optimizer.state_dict(),
    }


def described(tensor):
    return (
        type(tensor).__name__,
        plain(tensor),
        tensor.stride(),
        tensor.storage_offset(),
        tensor.requires_grad,
        vars(tensor),
    )
