"""Some of the workloads written for `jax.jit` in the usual way, with their own random data. Each returns a step."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

RANDOM = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return jnp.asarray(RANDOM.normal(0, scale, shape), jnp.float32)


def dense(inputs, outputs):
    return normal(inputs, outputs, scale=inputs**-0.5), jnp.zeros(outputs)


def apply(layer, x):
    return x @ layer[0] + layer[1]


def stepping(update, state, x, y):
    """`update(state, x, y)` returns the next state and the loss."""
    update = jax.jit(update, donate_argnums=0)

    def step():
        nonlocal state
        state, loss = update(state, x, y)
        return float(loss)

    return step


def training(parameters, model, x, classes=10, clip=False):
    y = jnp.asarray(RANDOM.integers(classes, size=jax.eval_shape(model, parameters, x).shape[:-1]))
    optimizer = optax.chain(*[optax.clip_by_global_norm(1.0)] * clip, optax.adamw(1e-3))
    state = parameters, optimizer.init(parameters)

    def loss_of(parameters, x, y):
        return optax.softmax_cross_entropy_with_integer_labels(model(parameters, x), y).mean()

    def update(state, x, y):
        loss, grads = jax.value_and_grad(loss_of)(state[0], x, y)
        updates, moments = optimizer.update(grads, state[1], state[0])
        return (optax.apply_updates(state[0], updates), moments), loss

    return stepping(update, state, x, y)


def perceptron(features, hidden, batch):
    def model(layers, x):
        return apply(layers[2], jax.nn.relu(apply(layers[1], jax.nn.relu(apply(layers[0], x)))))

    return training([dense(features, hidden), dense(hidden, hidden), dense(hidden, 10)], model, normal(batch, features))


def elementwise(scale):
    x = normal(2000 * scale, 2000)
    formula = jax.jit(lambda x: (0.5 * x * (1 + jnp.tanh(0.8 * (x + 0.04 * x * x * x)))).mean())
    return lambda: float(formula(x))


def matmul(scale):
    a, b, peak = normal(1024 * scale, 1024), normal(1024, 1024), jax.jit(lambda a, b: (a @ b).max())
    return lambda: float(peak(a, b))


def descent(scale):
    x, y = normal(256 * scale, 256), normal(256 * scale, 16)
    weights = normal(256, 512, scale=1 / 16), normal(512, 16, scale=1 / 22)

    def update(weights, x, y):
        loss, grads = jax.value_and_grad(lambda w: ((jnp.tanh(x @ w[0]) @ w[1] - y) ** 2).mean())(weights)
        return jax.tree.map(lambda weight, grad: weight - 0.01 * grad, weights, grads), loss

    return stepping(update, weights, x, y)


def mlp_small(scale):
    return perceptron(64, 64, 32 * scale)


def mlp(scale):
    return perceptron(784, 512, 128 * scale)


def cnn(scale):
    def model(layers, x):
        for weight, bias in layers[:2]:
            x = jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            x = jax.lax.reduce_window(jax.nn.relu(x + bias), -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return apply(layers[2], x.reshape(len(x), -1))

    filters = [(normal(3, 3, i, o, scale=0.1), jnp.zeros(o)) for i, o in ((1, 32), (32, 64))]
    return training([*filters, dense(3136, 10)], model, normal(64 * scale, 28, 28, 1))


def gpt(scale):
    def norm(layer, x):
        return jax.nn.standardize(x) * layer[0] + layer[1]

    def model(parameters, tokens):
        table, blocks, head = parameters
        x = table[tokens]
        for norms, project, merge, up, down in blocks:
            heads = (each.reshape(*tokens.shape, 4, 32) for each in jnp.split(apply(project, norm(norms[0], x)), 3, -1))
            x = x + apply(merge, jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape))
            x = x + apply(down, jax.nn.gelu(apply(up, norm(norms[1], x)), approximate=False))
        return apply(head, x)

    def block():
        norms = [(jnp.ones(128), jnp.zeros(128)) for _ in range(2)]
        return norms, dense(128, 384), dense(128, 128), dense(128, 512), dense(512, 128)

    parameters = normal(256, 128), [block() for _ in range(4)], dense(128, 256)
    return training(parameters, model, jnp.asarray(RANDOM.integers(256, size=(12 * scale, 64))), 256, clip=True)


WORKLOADS = {each.__name__: each for each in (elementwise, matmul, descent, mlp_small, mlp, cnn, gpt)}
