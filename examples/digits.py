"""Train a small convolutional network on scikit-learn's handwritten digits."""

import argparse
from typing import Any

from sklearn.datasets import load_digits

import jtensor as torch
from jtensor import nn
from jtensor.utils.data import DataLoader, TensorDataset, random_split


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--log-every", type=int, default=23, help="steps between lines of progress")
    options = parser.parse_args()

    torch.manual_seed(0)
    digits: Any = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    training, held_out = random_split(TensorDataset(images, torch.tensor(digits.target)), [0.8, 0.2])
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(512, 10),
    ).to(options.device)
    batches = DataLoader(training, batch_size=64, shuffle=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs * len(batches))

    for epoch in range(options.epochs):
        for step, (x, y) in enumerate(batches, epoch * len(batches) + 1):
            loss = nn.functional.cross_entropy(model(x.to(options.device)), y.to(options.device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            if step % options.log_every == 0:
                print(f"epoch {epoch + 1}, step {step:3}: loss {loss.item():.5f}")

    x, y = (each.to(options.device) for each in next(iter(DataLoader(held_out, len(held_out)))))
    with torch.no_grad():
        print(f"held-out accuracy {(model.eval()(x).argmax(1) == y).float().mean().item():.1%}")


if __name__ == "__main__":
    main()
