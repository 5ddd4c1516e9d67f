"""Assertions for a kernel's tests. Anything short of a pass raises, inconclusive included."""

from typing import Any

from .verdicts.compare import Comparison, compare
from .verdicts.diagnose import Diagnosis, diagnose

__all__ = ["assert_close", "assert_matmul"]


def assert_close(
    actual: object, golden: object, benchmark: object = None, **options: Any
) -> Comparison:
    """Raise AssertionError with the report unless `av.compare` passes. It takes the same options.

    Example:
        >>> import numpy as np
        >>> assert_close(np.float16([0.1, 0.2]), np.array([0.1, 0.2])).outcome
        'pass'
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, not these.
    result = compare(actual, golden, benchmark, **options)
    if not result:
        raise AssertionError(result.report)
    return result


def assert_matmul(
    actual: object, a: object, b: object, kernel: object = None, **options: Any
) -> Diagnosis:
    """Raise AssertionError with the report unless `actual` is a @ b to within rounding.

    It needs no golden and no tolerance. The options are `av.diagnose`'s, such as `bias`.
    """
    __tracebackhide__ = True
    result = diagnose(a, b, actual, kernel, **options)
    if result.verdict != "rounding":
        raise AssertionError(result.report)
    return result
