"""Send 1 GiB through a GPU in parts: with plain copies, and on three streams."""

import numpy as np
from timing import median_seconds, milliseconds, print_head, print_row

import fuseray as fr

SHAPE = (32, 1 << 23)


def work(x):
    for _ in range(8):
        x = fr.sin(x)
    return x


def plainly(source, result):
    for part, out in zip(source, result, strict=True):
        out[...] = work(fr.asarray(part))


def on_streams(source, result, up, compute, down):
    for part, out in zip(source, result, strict=True):
        with up:
            x, _ = fr.memory.upload(part)
        with compute:
            y = work(x)
        with down:
            done = fr.memory.download(y, out)
    done.synchronize()


def main():
    source, result = (fr.memory.pinned_empty(SHAPE, np.float32) for _ in range(2))
    source[...] = np.random.default_rng(0).random(SHAPE, np.float32)
    streams = [fr.Stream() for _ in range(3)]
    ways = {
        "asarray both ways": lambda: plainly(source, result),
        "upload and download, one stream": lambda: on_streams(source, result, *streams[:1] * 3),
        "upload and download, three streams": lambda: on_streams(source, result, *streams),
    }
    want = source[:, ::1001]
    for _ in range(8):
        want = np.sin(want)
    print_head("way", "ms")
    for name, way in ways.items():
        result[...] = 0
        seconds = median_seconds(way, budget=0.2, at_least=3)
        np.testing.assert_allclose(result[:, ::1001], want, rtol=1e-5)
        print_row(name, milliseconds(seconds))


if __name__ == "__main__":
    main()
