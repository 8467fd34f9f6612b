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
    """Return the input of each layer, and the logarithms of the classes' probabilities."""
    inputs = []
    for weights, bias in layers:
        inputs.append(x)
        scores = x @ weights + bias
        x = fr.tanh(scores)
    scores = scores - scores.max(axis=1, keepdims=True)
    return inputs, scores - fr.log(fr.exp(scores).sum(axis=1, keepdims=True))


def train(layers, size, steps):
    """Descend with momentum, on new points at each step. Return the losses."""
    speeds, losses = [[fr.zeros_like(each) for each in layer] for layer in layers], []
    for _ in progress(steps):
        points, labels = spirals(size)
        wanted = labels[:, None] == fr.arange(3)
        inputs, logs = forward(layers, points)
        losses.append(float(-(logs * wanted).sum()) / size)
        blame = (fr.exp(logs) - wanted) / size
        for layer, speed, x in reversed(list(zip(layers, speeds, inputs, strict=True))):
            slopes = x.T @ blame, blame.sum(axis=0)
            blame = (blame @ layer[0].T) * (1 - x * x)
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
check("accuracy", (forward(layers, points)[1].argmax(axis=1) == labels).mean(), 1, within=0.02)

with picture(chosen.output) as window:
    plane = fr.stack(fr.meshgrid(*2 * [fr.linspace(-1, 1, 200, dtype=fr.float32)]), axis=2)
    colors = 0.6 + 0.4 * fr.exp(forward(layers, plane.reshape(-1, 2))[1]).reshape(200, 200, 3)
    window.imshow(colors, origin="lower", extent=(-1, 1, -1, 1), title="Classes")
    window.scatter(points, c=(labels + 1) % 3, s=1, cmap="brg")
    window.plot(losses, cell=(0, 1), title="Loss")
    window.set_labels("batch", cell=(0, 1))
