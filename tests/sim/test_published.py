"""The default model fits what has been published of real devices, and its rivals do not."""

import numpy as np
import pytest

import ascviz as av
from yardsticks.published import differing_bf16_outputs, drifts, effective_bits


def test_bf16_outputs_that_differ_from_a_cpu_on_the_950():
    assert 100 <= differing_bf16_outputs(av.Arithmetic(), cpu_block=512) <= 125
    assert differing_bf16_outputs(av.Arithmetic(group=1), cpu_block=512) > 300
    assert differing_bf16_outputs(av.Arithmetic(rounding="toward_zero"), cpu_block=512) > 1500


def test_effective_bits_of_fp32_and_hf32():
    assert effective_bits(av.Kernel()) == pytest.approx(23.9, abs=0.1)
    assert effective_bits(av.Kernel(hf32=True)) == pytest.approx(12.7, abs=0.1)


def test_fp32_drift_on_the_910b():
    assert np.median(drifts(av.Arithmetic())) == pytest.approx(1.1e-5, rel=0.1)
