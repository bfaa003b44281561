"""A training script as users write one."""

import io
from typing import assert_type

import jtensor as torch
import jtensor.nn.functional as F
from jtensor import Tensor, nn, optim
from jtensor.utils.data import DataLoader, Dataset, random_split


class Points(Dataset[tuple[Tensor, int]]):
    def __init__(self, count: int) -> None:
        self.images = torch.randn(count, 1, 8, 8, dtype=torch.float32)
        self.labels = torch.randint(0, 3, (count,))

    def __len__(self) -> int:
        return self.images.size(0)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.images[index], int(self.labels[index].item())


class Net(nn.Module):
    offset: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 4, kernel_size=(3, 3), padding="same"), nn.BatchNorm2d(4), nn.ReLU())
        self.layers = nn.ModuleList([nn.Linear(64, 64) for _ in range(2)])
        self.head = nn.Linear(64, 3)
        self.gain = nn.Parameter(torch.ones(3))
        self.register_buffer("offset", torch.zeros(3))
        self.apply(self.initialize)

    @staticmethod
    def initialize(module: nn.Module) -> None:
        if isinstance(module, (nn.Linear, nn.Conv2d)):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
            if module.bias is not None:
                nn.init.zeros_(module.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.features(x), 2)
        x = x.view(x.size(0), -1)
        for layer in self.layers:
            x = x + F.dropout(F.gelu(layer(x)), p=0.1, training=self.training)
        return F.log_softmax(self.head(x) * self.gain + self.offset, dim=-1)


@torch.no_grad()
def accuracy(model: nn.Module, batches: DataLoader[tuple[Tensor, int]]) -> float:
    model.eval()
    right = total = 0.0
    for x, y in batches:
        _, predicted = torch.max(model(x), 1)
        right += (predicted == y).sum().item()
        total += len(y)
    return right / total


torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
training, held_out = random_split(Points(24), [16, 8], generator=torch.Generator().manual_seed(0))
batches = DataLoader(training, batch_size=8, shuffle=True, drop_last=True)
model = Net().to(device)
assert_type(model, Net)
optimizer = optim.AdamW([{"params": model.parameters(), "lr": 1e-3}], betas=(0.9, 0.95), weight_decay=0.1)
scheduler = optim.lr_scheduler.OneCycleLR(optimizer, max_lr=1e-2, total_steps=10)
scaler = torch.amp.GradScaler(device.type, enabled=False)

for x, y in batches:
    model.train()
    optimizer.zero_grad(set_to_none=True)
    with torch.autocast(device.type, dtype=torch.bfloat16):
        loss = F.nll_loss(model(x.to(device, non_blocking=True)), y.to(device))
    assert_type(scaler.scale(loss), Tensor).backward()
    scaler.unscale_(optimizer)
    assert_type(nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0), Tensor)
    scaler.step(optimizer)
    scaler.update()
    scheduler.step()
    print(f"{loss.item():.3f} at {scheduler.get_last_lr()[0]:.1e} {optimizer.param_groups[0]['lr']}")

with torch.no_grad():
    for name, parameter in model.named_parameters():
        assert_type(name, str)
        if parameter.grad is not None:
            parameter -= 0.1 * parameter.grad
assert_type(accuracy(model, DataLoader(held_out, batch_size=4)), float)
assert_type(sum(p.numel() for p in model.parameters() if p.requires_grad), int)

file = io.BytesIO()
torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "lr": scheduler.state_dict()}, file)
file.seek(0)
saved = torch.load(file, map_location="cpu", weights_only=True)
assert_type(model.load_state_dict(saved["model"], strict=False).missing_keys, list[str])
optimizer.load_state_dict(saved["optimizer"])
scheduler.load_state_dict(saved["lr"])
assert_type(torch.compile(accuracy)(model, batches), float)
