"""OpInfo's samples with PyTorch's answers, as plain data that `replay.py` checks in another interpreter."""

import torch
from expected_failures import EXPECTED_FAILURES
from running import Data, flat, gradients, values
from scoring import ENTRIES, answer, portable, samples_of, some

RARE = (torch.complex64, torch.bfloat16)


def telling(samples):
    """The samples as plain data; if there are some, only those with several elements, which no op can skip."""
    found = []
    for sample in samples:
        try:
            found.append(portable(sample))
        except TypeError:
            continue
    sizes = [[each.array.size for each in flat(args) if isinstance(each, Data)] for args, _ in found]
    return [sample for sample, own in zip(found, sizes) if own and min(own) and max(own) > 1] or found


def checks_of(op, other_dtypes):
    first = next((each for each in (torch.float32, torch.int64, *RARE) if op.supports_dtype(each, "cpu")), torch.bool)
    for dtype in dict.fromkeys((first, *other_dtypes)):
        yield "rare" if dtype in RARE else "values", values, dtype
    if op.supports_autograd:
        yield "gradients", gradients, torch.float64


def recorded(count=1, other_dtypes=()):
    """Return, for each entry, the arguments of `running.disagreement` for `count` samples of each check."""
    found = {op.full_name: [] for op in ENTRIES}
    for op in ENTRIES:
        for check, action, dtype in checks_of(op, other_dtypes):
            for sample in some(telling(samples_of(op, dtype, action is gradients)), count, seed=0):
                try:
                    want, shapes_only = answer(action, op.name, sample)
                except Exception:
                    continue
                shapes_only = shapes_only or (op.full_name, check) in EXPECTED_FAILURES
                found[op.full_name].append((action, op.name, sample, want, shapes_only))
    return found
