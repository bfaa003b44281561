"""Plain PyTorch scripts for whole.py, each like a kind of program that people run. Each returns Python scalars."""

import random


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def script_classifier(torch):
    """Two epochs of a convolutional network, with a short last batch and a test pass."""
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25),
        nn.Flatten(), nn.Linear(4608, 64), nn.ReLU(), nn.Linear(64, 10),
    )  # fmt: skip
    data = torch.utils.data.TensorDataset(torch.randn(5000, 1, 28, 28), torch.randint(10, (5000,)))
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.01, 0.5), []
    for _ in range(2):
        model.train()
        for x, y in torch.utils.data.DataLoader(data, 64, shuffle=True):
            descend(optimizer, nn.functional.cross_entropy(model(x), y))
        model.eval()
        with torch.no_grad():
            losses.append(
                sum(nn.functional.cross_entropy(model(x), y).item() for x, y in torch.utils.data.DataLoader(data, 700))
            )
    return losses


def script_language(torch):
    """A small transformer is trained and scored, and then writes with a context that grows."""
    nn, F = torch.nn, torch.nn.functional
    embed, positions, head = nn.Embedding(64, 96), nn.Embedding(256, 96), nn.Linear(96, 64)
    layers = nn.ModuleList(
        nn.TransformerEncoderLayer(96, 4, 384, 0.0, "gelu", batch_first=True, norm_first=True) for _ in range(4)
    )
    parameters = [p for each in (embed, positions, head, layers) for p in each.parameters()]
    optimizer, text = torch.optim.AdamW(parameters, 1e-3), torch.arange(9000) * 7 % 61

    def model(ids):
        x = embed(ids) + positions(torch.arange(ids.shape[1]))
        for layer in layers:
            x = layer(x, nn.Transformer.generate_square_subsequent_mask(ids.shape[1]), is_causal=True)
        return head(x)

    def loss_on_a_batch():
        rows = torch.stack([text[start : start + 65] for start in torch.randint(8000, (12,))])
        return F.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())

    scores = []
    for iteration in range(120):
        if iteration % 50 == 0:
            with torch.no_grad():
                scores.append(torch.stack([loss_on_a_batch() for _ in range(5)]).mean().item())
        optimizer.zero_grad()
        loss_on_a_batch().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
    ids = text[None, :3]
    with torch.no_grad():
        for _ in range(150):
            ids = torch.cat([ids, model(ids)[:, -1].argmax(-1, keepdim=True)], 1)
    return scores, ids[0, :30].tolist()


def script_gan(torch):
    """Two networks that alternate, with values read between their passes."""
    nn = torch.nn
    make = nn.Sequential(
        nn.ConvTranspose2d(16, 32, 4), nn.BatchNorm2d(32), nn.ReLU(), nn.ConvTranspose2d(32, 16, 4, 2, 1),
        nn.BatchNorm2d(16), nn.ReLU(), nn.ConvTranspose2d(16, 3, 4, 2, 1), nn.Tanh(),
    )  # fmt: skip
    judge = nn.Sequential(
        nn.Conv2d(3, 16, 4, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(16, 32, 4, 2, 1), nn.BatchNorm2d(32),
        nn.LeakyReLU(0.2), nn.Conv2d(32, 1, 4), nn.Sigmoid(), nn.Flatten(0),
    )  # fmt: skip
    optimizers = [torch.optim.Adam(net.parameters(), 2e-4) for net in (judge, make)]

    def learn(images, label):
        verdict = judge(images)
        nn.functional.binary_cross_entropy(verdict, torch.full((32,), label)).backward()
        return verdict.mean().item()

    for _ in range(30):
        judge.zero_grad()
        fake = make(torch.randn(32, 16, 1, 1))
        seen = [learn(torch.rand(32, 3, 16, 16), 1.0), learn(fake.detach(), 0.0)]
        optimizers[0].step()
        make.zero_grad()
        seen.append(learn(fake, 1.0))
        optimizers[1].step()
    return seen


def script_recurrence(torch):
    """A Python loop over a hundred time steps of an LSTM cell, differentiated."""
    cell, x = torch.nn.LSTMCell(1, 51).double(), torch.randn(97, 100, dtype=torch.double)
    for _ in range(24):
        state, outputs = None, []
        for column in x.split(1, 1):
            state = cell(column, state)
            outputs.append(state[0])
        loss = torch.cat(outputs, 1).square().mean()
        seen = loss.item()
        cell.zero_grad()
        loss.backward()
    return seen, cell.weight_hh.grad.sum().item() * 1e3


def script_words(torch):
    """A hand-written recurrent network, one word of any length at a time."""
    nn, draw = torch.nn, random.Random(0).randint
    cell, head = nn.Linear(30 + 64, 64), nn.Linear(64, 10)
    optimizer, total = torch.optim.SGD([*cell.parameters(), *head.parameters()], 0.005), 0.0
    for _ in range(2500):
        hidden = torch.zeros(1, 64)
        for letter in nn.functional.one_hot(torch.randint(30, (draw(2, 18), 1)), 30).float():
            hidden = cell(torch.cat([letter, hidden], 1)).tanh()
        loss = nn.functional.cross_entropy(head(hidden), torch.tensor([draw(0, 9)]))
        descend(optimizer, loss)
        total += loss.item()
    return total


def script_agent(torch):
    """Q-learning: one action at a time, a replay memory, and a mask of the moves that did not end a game."""
    nn, draw = torch.nn, random.Random(0)
    net, target = (
        nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)) for _ in range(2)
    )
    optimizer, memory, total = torch.optim.AdamW(net.parameters(), 1e-4, amsgrad=True), [], 0.0
    for _ in range(1200):
        state = torch.randn(1, 4)
        with torch.no_grad():
            total += net(state).max().item()
        memory.append((state, torch.tensor([[draw.randrange(2)]]), state * 0.9 if draw.random() < 0.8 else None))
        if len(memory) >= 128:
            states, actions, later = zip(*draw.sample(memory, 128))
            future = torch.zeros(128)
            with torch.no_grad():
                future[torch.tensor([each is not None for each in later])] = target(
                    torch.cat([e for e in later if e is not None])
                ).amax(1)
            descend(
                optimizer,
                nn.functional.smooth_l1_loss(
                    net(torch.cat(states)).gather(1, torch.cat(actions))[:, 0], 1 + 0.9 * future
                ),
            )
            target.load_state_dict(
                {key: 0.99 * old + 0.01 * net.state_dict()[key] for key, old in target.state_dict().items()}
            )
    return total


def script_graphs(torch):
    """Batches of graphs, whose counts of nodes and edges never repeat."""
    nn = torch.nn
    layers = nn.ModuleList(nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32)) for _ in range(3))
    optimizer = torch.optim.SGD(layers.parameters(), 0.01)
    for nodes in range(600, 800):
        x, (source, target) = torch.randn(nodes, 32), torch.randint(nodes, (2, 2 * nodes))
        for layer in layers:
            messages = x.index_select(0, source)
            x = layer(x + x.new_zeros(x.shape).scatter_add_(0, target[:, None].expand_as(messages), messages)).relu()
        loss = x.square().mean()
        descend(optimizer, loss)
    return loss.item() * 1e3


def script_pairs(torch):
    """A rank correlation, with a slice of a different length at each iteration."""
    x, y = torch.rand(3000), torch.rand(3000)
    return sum(((x[i] < x[i + 1 :]) & (y[i] < y[i + 1 :])).sum() for i in range(3000)).item()


def script_zoo(torch):
    """Many models, each run once forward and backward, as a test suite does."""
    nn, losses = torch.nn, []
    for width in range(16, 256, 8):
        model = nn.Sequential(
            nn.Conv2d(3, width, 4, 4), nn.BatchNorm2d(width), nn.GELU(), nn.Flatten(2), nn.Linear(64, width),
            nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True), nn.Linear(width, 10),
        )  # fmt: skip
        loss = model(torch.randn(2, 3, 32, 32)).square().mean()
        loss.backward()
        losses.append(loss.item() + model[0].weight.grad.norm().item())
    return losses


def script_fits(torch):
    """Gaussian processes of several sizes, each fitted in twenty steps."""
    losses = []
    for count in 120, 160, 200, 240, 280:
        x = torch.linspace(0, 1, count)[:, None]
        y, raw = (6 * x).sin() + 0.2 * torch.randn(count, 1), torch.zeros(3, requires_grad=True)
        optimizer = torch.optim.Adam([raw], 0.1)
        for _ in range(20):
            length, scale, noise = torch.nn.functional.softplus(raw)
            root = torch.linalg.cholesky(scale * ((x - x.T) / length).square().div(-2).exp() + noise * torch.eye(count))
            loss = torch.linalg.solve_triangular(root, y, upper=False).square().sum() / 2 + root.diagonal().log().sum()
            descend(optimizer, loss)
        losses.append(loss.item())
    return losses


def script_window(torch):
    """A small transformer samples long texts. It sees only the last 64 tokens of a text that goes on growing."""
    nn, F = torch.nn, torch.nn.functional
    embed, positions, head = nn.Embedding(65, 128), nn.Embedding(64, 128), nn.Linear(128, 65, bias=False)
    sizes = (128, 384), (128, 128), (128, 512), (512, 128)
    blocks = [[nn.Linear(*each, bias=False) for each in sizes] for _ in range(4)]
    gain = torch.ones(128)

    def scores_after(seen):
        x = embed(seen) + positions(torch.arange(seen.shape[1]))
        for qkv, project, widen, narrow in blocks:
            heads = [
                each.view(1, -1, 4, 32).transpose(1, 2) for each in qkv(F.layer_norm(x, (128,), gain)).chunk(3, -1)
            ]
            x = x + project(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).reshape(x.shape))
            x = x + narrow(F.gelu(widen(F.layer_norm(x, (128,), gain))))
        return head(F.layer_norm(x, (128,), gain)[:, -1])

    starts = []
    with torch.no_grad():
        for _ in range(3):
            text = torch.zeros(1, 1, dtype=torch.long)
            for _ in range(500):
                scores = scores_after(text[:, -64:]) / 0.8
                scores[scores < scores.topk(40).values[:, -1:]] = -torch.inf
                text = torch.cat([text, scores.softmax(-1).multinomial(1)], 1)
            starts += text[0, :8].tolist()
    return [float(each) for each in starts]


def script_twins(torch):
    """A residual network sees both images of a pair. They are small, so its widest layers work on 2x2 and 1x1."""
    nn = torch.nn

    def unit(before, after, size, stride):
        return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))

    stem, widths = unit(1, 64, 7, 2), [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = [
        (unit(a, b, 3, b // a), unit(b, b, 3, 1), unit(a, b, 1, 2) if b > a else nn.Identity())
        for a, b in zip(widths, widths[1:])
    ]
    head = nn.Linear(1024, 1)
    everything = nn.ModuleList([stem, head, *(each for block in blocks for each in block)])

    def embed(x):
        x = nn.functional.max_pool2d(stem(x).relu(), 3, 2, 1)
        for first, second, shortcut in blocks:
            x = (second(first(x).relu()) + shortcut(x)).relu()
        return x.mean((2, 3))

    optimizer, losses = torch.optim.Adadelta(everything.parameters(), 0.01), []
    for iteration, count in enumerate([64] * 15 + [16]):
        pair = torch.cat([embed(torch.rand(count, 1, 28, 28)) for _ in range(2)], 1)
        loss = nn.functional.binary_cross_entropy_with_logits(head(pair)[:, 0], torch.arange(count) % 2.0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if iteration % 5 == 0:
            losses.append(loss.item())
    return losses[:3]  # later ones show the rounding of batch norm over so few values


def script_painter(torch):
    """A generator and a critic of 64x64 images, for one short epoch whose last batch is smaller."""
    nn, widths = torch.nn, [256, 128, 64, 32]
    up, down = [nn.ConvTranspose2d(100, 256, 4, bias=False)], [nn.Conv2d(3, 32, 4, 2, 1, bias=False), nn.LeakyReLU(0.2)]
    for wide, narrow in zip(widths, [*widths[1:], 3]):
        up += nn.BatchNorm2d(wide), nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False)
    for narrow in widths[:0:-1]:
        down += nn.Conv2d(narrow, 2 * narrow, 4, 2, 1, bias=False), nn.BatchNorm2d(2 * narrow), nn.LeakyReLU(0.2)
    painter, critic = (
        nn.Sequential(*up, nn.Tanh()),
        nn.Sequential(*down, nn.Conv2d(256, 1, 4), nn.Sigmoid(), nn.Flatten(0)),
    )
    for_painter, for_critic = (torch.optim.Adam(net.parameters(), 2e-5) for net in (painter, critic))

    def learn(images, label):
        scores = critic(images)
        nn.functional.binary_cross_entropy(scores, torch.full_like(scores, label)).backward()
        return scores.mean().item()

    for count in [64] * 15 + [40]:
        critic.zero_grad()
        seen = [learn(torch.rand(count, 3, 64, 64), 1.0)]
        painted = painter(torch.randn(count, 100, 1, 1))
        seen.append(learn(painted.detach(), 0.0))
        for_critic.step()
        painter.zero_grad()
        seen.append(learn(painted, 1.0))
        for_painter.step()
    return seen


def script_vocabulary(torch):
    """A two-layer LSTM predicts one of 7,000 words, with clipping and an update written by hand."""
    nn, F = torch.nn, torch.nn.functional
    parts = nn.ModuleList([nn.Embedding(7000, 200), nn.LSTM(200, 200, 2, dropout=0.2), nn.Linear(200, 7000)])
    embed, lstm, head = parts

    def losses(columns, iterations, learn):
        text, state = (torch.rand(35 * iterations + 1, columns) ** 4 * 7000).long(), None
        parts.train(learn)
        for at in range(0, 35 * iterations, 35):
            x, state = lstm(F.dropout(embed(text[at : at + 35]), 0.2, learn), state)
            state = tuple(each.detach() for each in state)
            log_probs = head(F.dropout(x, 0.2, learn)).flatten(0, 1).log_softmax(1)
            loss = F.nll_loss(log_probs, text[at + 1 : at + 36].flatten())
            if learn:
                parts.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(parts.parameters(), 0.25)
                for each in parts.parameters():
                    each.data.sub_(each.grad, alpha=2.0)
            yield loss.item()

    trained = list(losses(20, 80, True))
    with torch.no_grad():
        return [*trained[::20], sum(losses(10, 30, False)) / 30]


def script_sequence(torch):
    """Two LSTM cells, unrolled over a thousand time steps in float64, are fitted to sine waves by L-BFGS."""
    nn = torch.nn
    first, second, head = parts = nn.ModuleList([nn.LSTMCell(1, 51), nn.LSTMCell(51, 51), nn.Linear(51, 1)]).double()
    waves = ((torch.arange(1001) + torch.randint(-80, 80, (97, 1))) / 20).double().sin()
    optimizer, losses = torch.optim.LBFGS(parts.parameters(), lr=0.8, max_iter=12), []

    def closure():
        optimizer.zero_grad()
        lower, upper, outputs = [torch.zeros(97, 51).double()] * 2, [torch.zeros(97, 51).double()] * 2, []
        for column in waves[:, :-1].split(1, 1):
            lower = first(column, lower)
            upper = second(lower[0], upper)
            outputs.append(head(upper[0]))
        loss = nn.functional.mse_loss(torch.cat(outputs, 1), waves[:, 1:])
        losses.append(loss.item())
        loss.backward()
        return loss

    optimizer.step(closure)
    return losses
