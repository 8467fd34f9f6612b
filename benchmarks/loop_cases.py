"""Programs with loops, as people write them. Each also runs under `numba.njit` as it stands.

`CASES` maps a name to the function and to what makes its arguments for a scale of work.
"""

import math

import numpy as np

CASES = {}


def case(make_arguments):
    def register(function):
        CASES[function.__name__] = function, make_arguments
        return function

    return register


def uniform(*shape):
    return np.random.default_rng(sum(shape)).random(shape)


def integers(below, *shape):
    return np.random.default_rng(sum(shape)).integers(0, below, shape)


def side(length, scale, dimensions=2):
    return max(int(length * scale ** (1 / dimensions)), 4)


# Dynamic programming and pointer chasing.


@case(lambda s: (integers(4, side(900, s)), integers(4, side(1000, s))))
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


@case(lambda s: (integers(50, 200) + 1, uniform(200), int(8000 * s)))
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values):  # noqa: B905
        for room in range(capacity, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return best[capacity]


@case(lambda s: (uniform(30, 30), uniform(int(2000 * s), 30)))
def viterbi(transitions, emissions):
    steps, states = emissions.shape
    score, back = emissions[0].copy(), np.zeros((steps, states), np.int64)
    for t in range(1, steps):
        new = np.empty(states)
        for state in range(states):
            options = score + transitions[:, state]
            back[t, state] = np.argmax(options)
            new[state] = options[back[t, state]] + emissions[t, state]
        score = new
    return score, back


@case(lambda s: (integers(int(100_000 * s), int(200_000 * s), 2), int(100_000 * s)))
def union_find(edges, count):
    parent = np.arange(count)
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a != b:
            parent[a] = b
    return parent


@case(lambda s: (integers(int(100_000 * s), int(100_000 * s), 6),))
def breadth_first(neighbours):
    distance, queue = np.full(len(neighbours), -1), np.zeros(len(neighbours), np.int64)
    distance[0], head, tail = 0, 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for other in neighbours[node]:
            if distance[other] < 0:
                distance[other] = distance[node] + 1
                queue[tail] = other
                tail += 1
    return distance


@case(lambda s: (uniform(side(2000, s)),))
def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


@case(lambda s: (int(30_000 * s),))
def collatz(limit):
    longest = 0
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        longest = max(longest, steps)
    return longest


# Integrators of small vectors.


def lorenz(v):
    return np.array([10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 / 3 * v[2]])


@case(lambda s: (np.ones(3), int(30_000 * s)))
def runge_kutta(v, steps):
    path, dt = np.empty((steps, 3)), 0.001
    for step in range(steps):
        k1 = lorenz(v)
        k2 = lorenz(v + dt / 2 * k1)
        k3 = lorenz(v + dt / 2 * k2)
        k4 = lorenz(v + dt * k3)
        v = v + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[step] = v
    return path


@case(lambda s: (uniform(6, 3) * 10, uniform(6, 3), uniform(6), int(2000 * s)))
def planets(position, velocity, mass, steps):
    for _ in range(steps):
        for i in range(len(mass)):
            for j in range(i + 1, len(mass)):
                apart = position[j] - position[i]
                pull = apart / np.linalg.norm(apart) ** 3
                velocity[i] += 1e-4 * mass[j] * pull
                velocity[j] -= 1e-4 * mass[i] * pull
        position += 1e-4 * velocity
    return position


@case(lambda s: (uniform(int(10_000 * s), 2),))
def kalman_filter(readings):
    move = np.eye(4) + 0.1 * np.eye(4, k=2)
    look, state, spread = np.eye(2, 4), np.zeros(4), np.eye(4)
    for reading in readings:
        state, spread = move @ state, move @ spread @ move.T + 0.01 * np.eye(4)
        gain = spread @ look.T @ np.linalg.inv(look @ spread @ look.T + np.eye(2))
        state = state + gain @ (reading - look @ state)
        spread = (np.eye(4) - gain @ look) @ spread
    return state


# Simulations.


@case(lambda s: (integers(2, 64, 64) * 2 - 1, int(100_000 * s)))
def ising(spins, steps):
    np.random.seed(0)
    n = len(spins)
    for _ in range(steps):
        i, j = np.random.randint(n), np.random.randint(n)
        around = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
        change = 2 * spins[i, j] * around
        if change <= 0 or np.random.rand() < math.exp(-change / 2.3):
            spins[i, j] = -spins[i, j]
    return spins


@case(lambda s: (int(2000 * s), 100))
def asian_option(paths, steps):
    np.random.seed(0)
    total = 0.0
    for _ in range(paths):
        price, running = 100.0, 0.0
        for _ in range(steps):
            price *= math.exp(0.0003 + 0.02 * np.random.randn())
            running += price
        total += max(running / steps - 100, 0.0)
    return total / paths


@case(lambda s: (uniform(side(500, s), 3) * 10,))
def lennard_jones(x):
    force = np.zeros_like(x)
    for i in range(len(x)):
        for j in range(len(x)):
            if i != j:
                dx, dy, dz = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1], x[i, 2] - x[j, 2]
                inverse = 1 / (dx * dx + dy * dy + dz * dz)
                size = 24 * inverse**2 * inverse**2 * (2 * inverse * inverse**2 - 1)
                force[i, 0] += size * dx
                force[i, 1] += size * dy
                force[i, 2] += size * dz
    return force


@case(lambda s: (uniform(side(200, s), side(200, s)), 10))
def heat_by_elements(u, steps):
    new = u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u, new = new, u
    return u


@case(lambda s: (uniform(side(400, s), side(400, s)), 100))
def waves(u, steps):
    before = u.copy()
    for _ in range(steps):
        curve = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        before[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - before[1:-1, 1:-1] + 0.2 * curve
        u, before = before, u
    return u


@case(lambda s: (uniform(int(2000 * s)), 5000))
def burgers(u, steps):
    for _ in range(steps):
        ahead, behind = np.roll(u, -1), np.roll(u, 1)
        u = u - 0.1 * u * (u - behind) + 0.2 * (ahead - 2 * u + behind)
    return u


@case(lambda s: (side(300, s), 100))
def escape_times(n, limit):
    counts = np.zeros((n, n), np.int32)
    for row in range(n):
        for column in range(n):
            c, z, turns = complex(3 * column / n - 2, 2 * row / n - 1), 0j, 0
            while turns < limit and z.real * z.real + z.imag * z.imag < 4:
                z = z * z + c
                turns += 1
            counts[row, column] = turns
    return counts


# Signals, pictures and learning.


@case(lambda s: (uniform(int(500_000 * s)),))
def recursive_filter(x):
    y = np.zeros_like(x)
    for t in range(2, len(x)):
        y[t] = 0.2 * x[t] + 0.4 * x[t - 1] + 0.2 * x[t - 2] + 0.6 * y[t - 1] - 0.4 * y[t - 2]
    return y


@case(lambda s: (uniform(side(250, s), side(250, s)), uniform(5, 5)))
def sliding_window(picture, weights):
    result = np.zeros((picture.shape[0] - 4, picture.shape[1] - 4))
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            result[i, j] = np.sum(picture[i : i + 5, j : j + 5] * weights)
    return result


@case(lambda s: (uniform(int(3000 * s), 8), uniform(10, 8)))
def k_means(points, centres):
    for _ in range(10):
        sums, counts = np.zeros_like(centres), np.zeros(len(centres))
        for point in points:
            nearest = np.argmin(((centres - point) ** 2).sum(axis=1))
            sums[nearest] += point
            counts[nearest] += 1
        centres = sums / np.maximum(counts, 1).reshape(-1, 1)
    return centres


@case(lambda s: (uniform(int(10_000 * s), 32), uniform(24, 32) - 0.5, uniform(24) - 0.5))
def network(samples, first, second):
    for x in samples:
        hidden = np.tanh(first @ x)
        error = second @ hidden - x[0]
        first -= 0.01 * np.outer(error * second * (1 - hidden**2), x)
        second -= 0.01 * error * hidden
    return first, second


@case(lambda s: (uniform(side(300, s), side(300, s)), 200))
def conjugate_gradients(a, steps):
    x = np.zeros(len(a))
    residual = np.ones(len(a))
    direction, size = residual.copy(), residual @ residual
    for _ in range(steps):
        image = a.T @ (a @ direction) + len(a) * 10 * direction
        step = size / (direction @ image + 1e-30)
        x += step * direction
        residual -= step * image
        before, size = size, residual @ residual
        direction = residual + size / (before + 1e-30) * direction
    return x


HELPERS = (lorenz,)
