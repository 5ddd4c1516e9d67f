"""The vendor's published timings, and the fit of the cost model's rates to them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import ascviz as av
from ascviz.planner.cost import Cuts, Rates, cycles, rates_of
from ascviz.tiling import FIELDS

FITTED = ("gm_rate", "copy_latency", "load_latency", "norm_mmad_latency", "fixpipe_rate")
PIPES = {"cube": "mac", "mte1": "mte1", "mte2": "mte2", "fixpipe": "fixpipe"}
TOTALS = ("task_duration_us", "aic_time_max_us", "aic_time_us", "aic_time_mean_us")


@dataclass(frozen=True)
class Timing:
    """One published measurement."""

    name: str
    tiling: av.Tiling
    template: str
    total_us: float
    pipes_us: dict[str, float]
    in_fit: bool

    def predicted_us(self, rates: Rates | None = None) -> dict[str, float]:
        t = self.tiling
        k_shift = self.name == "kshift_on"
        found = cycles(t, Cuts.of(t), template=self.template, k_shift=k_shift, rates=rates)
        return {name: float(value) / t.chip.mhz for name, value in found._asdict().items()}

    def error(self, rates: Rates | None = None) -> float:
        return self.predicted_us(rates)["total"] / self.total_us - 1


def load_runs(corpus: Path) -> list[Timing]:
    """The runs that state a base block and a total time."""
    lines = (corpus / "tiling/published_timings.jsonl").read_text(encoding="utf-8").splitlines()
    records = [json.loads(line) for line in lines]
    return [
        _run(record)
        for record in records
        if "baseM" in (record["tiling"] or {}) and set(TOTALS) & set(record["measured"])
    ]


def _run(record: dict) -> Timing:
    stated = {FIELDS[name]: value for name, value in record["tiling"].items()}
    # The case studies name no chip. Those on 20 cores are taken as a 910B3, the rest as a 910B1.
    chip = "950PR" if "950" in record["chip"] else "910B1"
    chip = "910B3" if "20 cores" in record["chip"] or record["cores"] == 20 else chip
    planned = av.plan(
        *(record[axis] for axis in "MNK"),
        chip,
        record["a"],
        record.get("c", "fp32"),
        cores=record["cores"],
        trans_b=record.get("transB", 0),
        check=False,
        **{name: stated[name] for name in ("base_m", "base_n", "base_k")},
    )
    tiling = replace(planned, used_core_num=record["cores"], **stated)
    if "step_ka" in stated and "depth_a1" not in stated:
        tiling = replace(tiling, depth_a1=2 * tiling.step_ka, depth_b1=2 * tiling.step_kb)
    template = "Norm" if record.get("template") == "Norm" else "MDL"
    measured = record["measured"]
    in_fit = record["freq_mhz"] is not None
    pipes = {ours: measured[f"aic_{theirs}_time_us"] for ours, theirs in PIPES.items() if in_fit}
    # Elsewhere the profiler's Fixpipe time includes waiting for the Cube.
    if in_fit and (record["template"] != "MDL" or record["unit_flag"]):
        del pipes["fixpipe"]
    total = next(measured[name] for name in TOTALS if name in measured)
    return Timing(record["name"], replace(tiling, db_l0c=1), template, total, pipes, in_fit)


def _residuals(runs: Sequence[Timing], rates: Rates) -> np.ndarray:
    ratios = []
    for each in runs:
        t, predicted = each.tiling, each.predicted_us(rates)
        # Published pipe times are means over cores, and ours are the busiest core's.
        waves = -(-t.grid[0] * t.grid[1] // t.used_core_num)
        mean = t.m * t.n / (t.single_core_m * t.single_core_n * waves * t.used_core_num)
        ratios += [predicted["total"] / each.total_us]
        ratios += [predicted[pipe] * mean / time for pipe, time in each.pipes_us.items()]
    return np.log(ratios)


def fit(runs: Sequence[Timing]) -> Rates:
    """Least squares on log ratios, for the runs of one chip, from a start that knows nothing."""
    documented = rates_of(runs[0].tiling.chip)

    def rates(logs: np.ndarray) -> Rates:
        return replace(documented, **dict(zip(FITTED, np.exp(logs).tolist(), strict=True)))

    logs = np.full(len(FITTED), np.log(64))
    for _ in range(12):
        now = _residuals(runs, rates(logs))
        slopes = [
            (_residuals(runs, rates(logs + h)) - now) / 1e-4 for h in np.eye(len(logs)) * 1e-4
        ]
        logs -= np.clip(np.linalg.lstsq(np.transpose(slopes), now, rcond=1e-6)[0], -0.5, 0.5)
    return rates(logs)


def fitted_runs(runs: Sequence[Timing], chip: av.Chip) -> list[Timing]:
    return [each for each in runs if each.in_fit and each.tiling.chip == chip]


def held_out_error(target: Timing, runs: Sequence[Timing]) -> float:
    """The error after a fit without `target`, or any run with its base block and L1 steps."""

    def setup(each: Timing) -> tuple[int, ...]:
        t = each.tiling
        return t.base_m, t.base_n, t.base_k, t.step_ka, t.step_kb

    others = [r for r in fitted_runs(runs, target.tiling.chip) if setup(r) != setup(target)]
    return target.error(fit(others))
