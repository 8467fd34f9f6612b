"""Train a small neural network to tell three spirals apart, and check it on new points."""

import itertools

from _gallery import check, picture, progress, start

import fuseray as fr

WIDTHS, RATE, MOMENTUM = (2, 64, 64, 3), 0.2, 0.9
rng = fr.random.default_rng(0)


def spirals(count):
    labels, radius = fr.arange(count) % 3, 0.1 + 0.9 * rng.random(count, fr.float32)
    angle = 2 * fr.pi / 3 * labels.astype(fr.float32) + 6 * radius
    angle += 0.25 * rng.standard_normal(count, fr.float32)
    return radius[:, None] * fr.stack([fr.cos(angle), fr.sin(angle)], axis=1), labels


def forward(layers, x):
    """Return the logarithms of the classes' probabilities."""
    for weights, bias in layers:
        scores = x @ weights + bias
        x = fr.tanh(scores)
    return fr.special.log_softmax(scores, axis=1)


def loss(layers, points, labels):
    return -(forward(layers, points) * (labels[:, None] == fr.arange(3))).sum() / len(points)


def train(layers, size, steps):
    """Descend with momentum, on new points at each step. Return the losses."""
    speeds, losses = [[fr.zeros_like(each) for each in layer] for layer in layers], []
    for _ in progress(steps):
        value, gradients = fr.value_and_grad(loss)(layers, *spirals(size))
        losses.append(float(value))
        for layer, speed, slopes in zip(layers, speeds, gradients, strict=True):
            for i, slope in enumerate(slopes):
                speed[i] = MOMENTUM * speed[i] - RATE * slope
                layer[i] += speed[i]
    return losses


chosen = start(__doc__, size=(4096, 128, "points in a batch"), steps=(600, 250, "batches"))
layers = [
    [2 * m**-0.5 * rng.standard_normal((m, n), fr.float32), fr.zeros(n, fr.float32)]
    for m, n in itertools.pairwise(WIDTHS)
]
losses = train(layers, chosen.size, chosen.steps)
points, labels = spirals(3000)
check("accuracy", (forward(layers, points).argmax(axis=1) == labels).mean(), 1, within=0.02)

with picture(chosen.output) as window:
    plane = fr.stack(fr.meshgrid(*2 * [fr.linspace(-1, 1, 200, dtype=fr.float32)]), axis=2)
    colors = 0.6 + 0.4 * fr.exp(forward(layers, plane.reshape(-1, 2))).reshape(200, 200, 3)
    window.imshow(colors, origin="lower", extent=(-1, 1, -1, 1), title="Classes")
    window.scatter(points, c=(labels + 1) % 3, s=1, cmap="brg")
    window.plot(losses, cell=(0, 1), title="Loss")
    window.set_labels("batch", cell=(0, 1))
