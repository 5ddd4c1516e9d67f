"""Dumps that mindstudio-probe writes for real models, sound and with planted faults.

It may be installed apart from the rest, in the folder that ASCVIZ_MSPROBE names.
"""

import os
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

import ascviz as av

pytestmark = pytest.mark.slow

SOUND = {
    "llama-bfloat16-L1-tensor-none": "rounding",
    "gpt2-float32-L0-tensor-none": "inconclusive",
}
FAULTY = {
    "llama-bfloat16-L1-tensor-mask": (
        *("Functional.scaled_dot_product_attention.1.forward", "mask"),
        "scaled_dot_product_attention(",
    ),
    "llama-float32-L0-tensor-mean": (
        *("Module.model.layers.1.input_layernorm.LlamaRMSNorm.forward.0", "padding"),
        "self.input_layernorm(",
    ),
    "gpt2-bfloat16-L0-tensor-bias": (
        *("Module.transformer.h.1.mlp.c_fc.Conv1D.forward.0", "bias"),
        "self.c_fc(",
    ),
}
STATISTICS = "llama-bfloat16-L1-statistics-tail"


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    apart = [path for name in ("ASCVIZ_MSPROBE", "PYTHONPATH") if (path := os.environ.get(name))]
    for package in ("msprobe", "transformers"):
        if not PathFinder.find_spec(package, [*apart, *sys.path]):
            pytest.skip(f"{package} is not installed")
    folder, script = (
        tmp_path_factory.mktemp("msprobe"),
        Path(__file__).with_name("record_models.py"),
    )
    command = [sys.executable, script, folder, *SOUND, *FAULTY, STATISTICS]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(apart)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_model_is_mostly_judged(dumps, case):
    result = av.torch.diagnose(dumps / case)
    assert (result.verdict, result.first, result.counts["inconclusive"]) == (SOUND[case], None, 0)
    assert result.counts["rounding"] >= 0.75 * len(result.calls)


@pytest.mark.parametrize("case", FAULTY)
def test_a_planted_fault_is_the_only_one(dumps, case):
    result, (key, cause, code) = av.torch.diagnose(dumps / case), FAULTY[case]
    assert [(call.key, call.cause) for call in result.faults] == [(key, cause)]
    assert code in result.source


def test_two_dumps_part_at_the_planted_fault(dumps):
    sound = dumps / "llama-bfloat16-L1-tensor-none"
    assert av.torch.diagnose(dumps / STATISTICS, sound).first == "Functional.linear.13.forward"
    result = av.torch.diagnose(
        dumps / "gpt2-bfloat16-L0-tensor-bias", dumps / "gpt2-float32-L0-tensor-none"
    )
    assert (result.first, result.cause) == FAULTY["gpt2-bfloat16-L0-tensor-bias"][:2]
