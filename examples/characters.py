"""Train a small transformer to predict the next character of a text, and let it write."""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import jtensor as torch
from jtensor import nn

CONTEXT, WIDTH, BATCH = 48, 96, 16


class Writer(nn.Module):
    def __init__(self, alphabet_size: int) -> None:
        super().__init__()
        self.characters, self.positions = nn.Embedding(alphabet_size, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, "gelu", batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, alphabet_size))
        self.register_buffer("future", torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).triu(1))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        length = tokens.size(1)
        x = self.characters(tokens) + self.positions.weight[:length]
        for block in self.blocks:
            x = block(x, self.future[:length, :length])
        logits: torch.Tensor = self.head(x)
        return logits

    @torch.no_grad()
    def continued(self, tokens: torch.Tensor, count: int) -> torch.Tensor:
        for _ in range(count):
            chances = (self(tokens[None, -CONTEXT:])[0, -1] / 0.7).softmax(0)
            tokens = torch.cat([tokens, torch.multinomial(chances, 1)])
        return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file to learn from; by default Python's language reference")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--log-every", type=int, default=100, help="steps between lines of progress")
    parser.add_argument("--write", type=int, default=300, help="characters to generate")
    options = parser.parse_args()

    try:
        text = options.text.read_text("utf-8-sig") if options.text else " ".join(" ".join(topics.values()).split())
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {options.text} as UTF-8 text: {error}")
    if len(text) <= CONTEXT:
        parser.error(f"the text has {len(text)} characters, and needs more than {CONTEXT}")
    alphabet = sorted(set(text))
    codes = {character: code for code, character in enumerate(alphabet)}
    tokens = torch.tensor([codes[each] for each in text])
    passages = tokens.unfold(0, CONTEXT + 1, 1)

    torch.manual_seed(0)
    model = Writer(len(alphabet)).to(options.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(1, options.steps + 1):
        starts = torch.randint(len(passages), (BATCH,)).tolist()
        batch = torch.stack([passages[start] for start in starts]).to(options.device)
        loss = nn.functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % options.log_every == 0:
            print(f"step {step:4}: loss {loss.item():.5f}")

    written = model.eval().continued(tokens[:CONTEXT].to(options.device), options.write)
    print("".join(alphabet[code] for code in written.tolist()))


if __name__ == "__main__":
    main()
