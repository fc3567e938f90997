"""Fit simulated Parquet data that the Dask workers cannot hold, and end one of them meanwhile.

    pip install ".[dask]"
    python benchmarks/large.py [--partitions 240]

It starts its own cluster on loopback, and writes about 4 GB to a temporary folder. The check
in memory needs three times that. The output is the table of docs/large-data.md.
"""

from __future__ import annotations

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from scenarios import markdown
from tqdm import trange

import probreg as pr

WORKERS, WORKER_BYTES = 2, 600 * 10**6
ROWS_EACH, PREDICTORS = 100_000, [f"x{j}" for j in range(19)]
FORMULA = "y ~ " + " + ".join(PREDICTORS)
NOISES = {"Constant": pr.Constant(), "Log-linear, 3": pr.LogLinear("x0 + x1")}


def write(folder: Path, partitions: int) -> int:
    """Write the files, and return their size in bytes."""
    for number in trange(partitions, desc="Writing", leave=False):
        rng = np.random.default_rng(number)
        X = rng.normal(size=(ROWS_EACH, len(PREDICTORS)))
        y = 1 + X.sum(axis=1) + np.exp(0.2 * (X[:, 0] + X[:, 1])) * rng.normal(size=ROWS_EACH)
        frame = pd.DataFrame(X, columns=PREDICTORS).assign(y=y)
        frame.to_parquet(folder / f"{number:05}.parquet", use_dictionary=False)
    return sum(path.stat().st_size for path in folder.iterdir())


def worker_ids(cluster: LocalCluster) -> set[int]:
    return {nanny.pid for nanny in cluster.workers.values()}


def timed(model: pr.GaussianLinearModel, data: object) -> tuple[pr.Fit, float]:
    start = time.perf_counter()
    return model.fit(data), time.perf_counter() - start


def runs(cluster: LocalCluster, folder: Path, noise: str) -> Iterator[dict[str, object]]:
    model, frame = pr.GaussianLinearModel(FORMULA, NOISES[noise]), dd.read_parquet(folder)
    expected = model.fit(pd.read_parquet(folder)).coef_table()

    def run(name: str) -> dict[str, object]:
        before = worker_ids(cluster)
        fit, seconds = timed(model, frame)
        gap = ((fit.coef_table() - expected)[["estimate", "se"]].T / expected["se"]).abs()
        return {
            "Noise": noise,
            "Run": name,
            "Seconds": round(seconds),
            "Workers lost": len(before - worker_ids(cluster)),
            "Largest gap from the fit in memory, SEs": f"{gap.max(axis=None):.0e}",
        }

    yield (calm := run("Undisturbed"))
    victim = psutil.Process(min(worker_ids(cluster)))
    threading.Timer(calm["Seconds"] / 2, victim.kill).start()
    yield run("A worker ended halfway")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=240, help=f"of {ROWS_EACH:,} rows")
    partitions = parser.parse_args().partitions
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder:
        size = write(Path(folder), partitions)
        cluster = LocalCluster(
            n_workers=WORKERS, threads_per_worker=1, memory_limit=WORKER_BYTES, **loopback
        )
        with cluster, Client(cluster):
            rows = [row for noise in NOISES for row in runs(cluster, Path(folder), noise)]
    print(
        f"{partitions * ROWS_EACH:,} rows in {size / 1e9:.2f} GB of Parquet: "
        f"{size / (WORKERS * WORKER_BYTES):.2f} times the workers' combined memory limit.\n"
    )
    print(markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
