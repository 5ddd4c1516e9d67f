import ml_dtypes
import numpy as np
import pytest

import ascviz as av
from ascviz import ops


def calls(rng, dtype):
    x, weight = (rng.normal(size=shape).astype(dtype) for shape in ((2, 12, 96), (3, 96, 32)))
    rows, codes = (rng.integers(-127, 128, shape, np.int8) for shape in ((2, 12, 96), (96, 32)))
    scale, tokens = rng.random(32, np.float32) / 500, rng.random((2, 12), np.float32)
    bias = rng.normal(size=32).astype(dtype)
    return [
        (ops.linear, (x, weight[0].T, bias, "gelu"), {}),
        (ops.linear, (x, weight[0].T, bias), {"ranks": 6}),
        (ops.batch_matmul, (x, weight[:2]), {}),
        (ops.grouped_matmul, (x, weight, [9, 9, 20]), {"activation": "silu"}),
        (ops.quant_matmul, (rows, codes, scale, tokens, bias, dtype), {}),
        (ops.quant_matmul, (rows, codes, scale, None, None, dtype), {}),
        (ops.weight_quant_matmul, (x, codes, scale.astype(dtype), bias), {}),
        (ops.weight_quant_matmul, (x, codes, np.stack([scale] * 3).astype(dtype), bias[0]), {}),
    ]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("number", range(8))
def test_recipes_and_rounded_exact_values_pass_and_a_wrong_row_does_not(rng, dtype, number):
    operator, args, options = calls(rng, dtype)[number]
    output = operator(*args, **options)
    for right in (output, av.cast(operator.exact(*args, **options), dtype)):
        found = operator.diagnose(*args, actual=right, **options)
        assert found, found
    output[1, 3] = output[0, 5]
    found = operator.diagnose(*args, actual=output, **options)
    assert found.verdict == "fault"
    assert np.argwhere(found.suspect.any(axis=-1)).tolist() == [[1, 3]]
