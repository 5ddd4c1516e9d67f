"""How often av.probe recovers a randomly drawn model, and how long it takes.

`python -m benchmarks.calibration COUNT SEED` draws more models, and lists the misses.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np

from yardsticks.drawn_models import INPUTS, Trial, trial

from .harness import Row


def rows(trials: list[Trial]) -> Iterator[Row]:
    def share(hits: list[bool]) -> float:
        return 100 * sum(hits) / len(hits)

    label = f"av.probe, {len(trials)} drawn models"
    recovered = share([each.is_recovered for each in trials])
    yield Row(f"{label}: recovered, but for settings with no effect", recovered, "%", at_least=95)
    yield Row(f"{label}: every setting equal", share([x.is_identical for x in trials]), "%")
    yield Row(
        f"{label}: among the candidates", share([x.drawn in x.candidates for x in trials]), "%"
    )


def run() -> Iterator[Row]:
    rng, trials, times = np.random.default_rng(31_415), [], []
    for _ in range(60):
        start = time.perf_counter()
        trials.append(trial(rng))
        times.append(time.perf_counter() - start)
    yield from rows(trials)
    yield Row("av.probe, median time", float(np.median(times)), "s")


if __name__ == "__main__":
    count, seed, *inputs = sys.argv[1:]
    generator = np.random.default_rng(int(seed))
    done = [trial(generator, tuple(inputs) or INPUTS) for _ in range(int(count))]
    for miss in (each for each in done if not each.is_recovered):
        print(miss.dtype, "to", miss.out_dtype, miss.drawn, "was taken for", miss.candidates[:1])
    print(*rows(done), sep="\n")
