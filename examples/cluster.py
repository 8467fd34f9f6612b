"""Find the principal components of more data than a Dask cluster's workers can hold.

The chunks are fuseray arrays, on each worker's best device. They are made, centred, and multiplied
again and again, so Dask has to spill them to disk.
"""

import argparse
import time

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import fuseray as fr

SPREADS = np.linspace(1, 4, 16)
ROWS = 125_000


def measurements(block_id):
    """Stand in for reading one chunk from a file."""
    noise = fr.random.default_rng(block_id).standard_normal((ROWS, len(SPREADS)))
    return 100 + noise * SPREADS


def analyse(gigabytes):
    count = max(round(gigabytes * 1e9 / (ROWS * SPREADS.nbytes)), 1)
    chunks = (ROWS,) * count, SPREADS.shape
    data = da.map_blocks(measurements, chunks=chunks, meta=fr.empty((0, 0))).persist()
    centred = data - data.mean(0).compute()
    covariance = da.tensordot(centred, centred, (0, 0)).compute() / len(data)
    return fr.sqrt(fr.linalg.eigvalsh(covariance)), len(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", nargs="?", help="of a scheduler; by default one is started")
    parser.add_argument("--gigabytes", type=float, default=3)
    chosen = parser.parse_args()
    cluster = chosen.address or LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        memory_limit="600MB",
        dashboard_address=None,
        silence_logs="ERROR",
    )
    with Client(cluster) as client:
        limits = [each["memory_limit"] for each in client.scheduler_info(-1)["workers"].values()]
        print(
            f"{chosen.gigabytes:.2f} GB on {len(limits)} worker processes "
            f"with {sum(limits) / 1e9:.2f} GB between them"
        )
        start = time.perf_counter()
        spreads, samples = analyse(chosen.gigabytes)
    if not chosen.address:
        cluster.close()
    print(f"in {time.perf_counter() - start:.1f} s:", fr.array2string(spreads, precision=3))
    if not fr.allclose(spreads, SPREADS, rtol=5 / samples**0.5):
        raise SystemExit("the spreads are not those that the data was made with")
    print("this agrees with the spreads that the data was made with")


if __name__ == "__main__":
    main()
