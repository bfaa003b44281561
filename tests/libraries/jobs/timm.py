import functools

import timm
import timm.optim
import torch


@torch.no_grad()
def _forward(name):
    return timm.create_model(name, num_classes=5).eval()(torch.rand(1, 3, 160, 160))


def training():
    model = timm.create_model("test_vit", num_classes=3, img_size=32, drop_path_rate=0.1)
    optimizer, losses = timm.optim.create_optimizer_v2(model, "lamb", lr=1e-3), []
    for _ in range(2):
        images, targets = timm.data.Mixup(num_classes=3)(torch.rand(4, 3, 32, 32), torch.tensor([0, 1, 2, 0]))
        losses.append(torch.nn.functional.cross_entropy(model(images), targets))
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    return losses


CASES = {name: functools.partial(_forward, f"test_{name}") for name in ("convnext", "efficientnet", "nfnet", "byobnet")}
