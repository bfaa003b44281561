"""Run one computation on every device that is present, and compare results and times with the CPU's.

Without a GPU, try it with JTENSOR_EMULATE=mps,cuda:2.
"""

import time

import jtensor as torch


def gradient(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    weight = weight.detach().requires_grad_()
    (x @ weight).tanh().square().sum().backward()
    assert weight.grad is not None
    return weight.grad.cpu()  # moving it waits for the device


devices = {"cpu": "the CPU"}
devices |= {f"cuda:{index}": torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())}
devices |= {"mps": torch.backends.mps.get_name()} if torch.backends.mps.is_available() else {}

torch.manual_seed(0)
inputs = torch.randn(512, 512), torch.randn(512, 512) / 32
expected = gradient(*inputs)
for device, name in devices.items():
    moved, seconds = [each.to(device) for each in inputs], []
    for _ in range(20):
        start = time.perf_counter()
        gradient(*moved)
        seconds.append(time.perf_counter() - start)
    error = (gradient(*moved) - expected).abs().max() / expected.abs().max()
    print(
        f"{device:7} first {seconds[0] * 1e3:6.1f} ms, best {min(seconds) * 1e3:6.1f} ms, off by {error:.0e}  ({name})"
    )
