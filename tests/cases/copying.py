"""Copying, pickling, saving and state dictionaries."""

import copy
import io
import pickle


def case_copies_keep_or_break_sharing(torch):
    """deepcopy and save keep views tied to each other; copy.copy stays tied to the original."""

    def saved(value):
        stream = io.BytesIO()
        torch.save(value, stream)
        stream.seek(0)
        return torch.load(stream)

    rows = []
    for duplicate in (copy.deepcopy, saved, lambda pair: [copy.copy(t) for t in pair]):
        base = torch.arange(4.0) + 1
        new_base, new_view = duplicate([base, base[1::2]])
        new_view.zero_()
        rows.append((base.tolist(), new_base.tolist(), new_view.stride()))
    return rows


def case_pickle_captures_unread_value_and_flags(torch):
    """Pickling stores the value at that moment with its dtype, class and Python attributes."""
    p = torch.nn.Parameter(torch.arange(3.0).bfloat16() * 2)
    p.label = "kept"
    blob = pickle.dumps(p)
    p.data.zero_()
    q = pickle.loads(blob)
    return q.tolist(), str(q.dtype), type(q).__name__, q.requires_grad, q.label


def case_state_dict_is_live_and_loading_is_in_place(torch):
    """state_dict follows training, and loading writes into the existing parameters."""
    layer = torch.nn.Linear(2, 1, bias=False)
    torch.nn.init.ones_(layer.weight)
    live, frozen, weight = layer.state_dict(), copy.deepcopy(layer.state_dict()), layer.weight
    layer(torch.tensor([1.0, 2.0])).sum().backward()
    torch.optim.SGD(layer.parameters(), lr=0.5).step()
    trained = live["weight"].tolist()
    layer.load_state_dict(frozen)
    restored = live["weight"].tolist()
    weight.data.zero_()
    return trained, restored, frozen["weight"].tolist(), weight is layer.weight
