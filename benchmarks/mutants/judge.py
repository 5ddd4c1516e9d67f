"""Which causes are true of an output, going only by what the mutant read and wrote.

Several can be: a tile that read another tile's rows of A holds that tile's values.
"""

import numpy as np

from .machine import FOREIGN, ZERO


def true_causes(
    terms: tuple[np.ndarray, np.ndarray, int], i: int, j: int, n: int, k: int, has_bias: bool
) -> set[str]:
    """For C[i, j], given the addresses in A and B of its terms, and that of its bias."""
    a, b, start = terms
    if not len(a):
        return {"tile-missing"} | ({"bias"} if has_bias and start not in (j, ZERO) else set())
    causes = {"bias"} if has_bias and start != j else set()
    real = (a != FOREIGN) & (b != FOREIGN)
    (rows, k_of_a), (k_of_b, cols) = np.divmod(a, k), np.divmod(b, n)
    in_lines, paired = real & (rows == i) & (cols == j), real & (k_of_a == k_of_b)
    own = in_lines & paired
    times = np.bincount(k_of_a[own], minlength=k)
    lost = np.flatnonzero(times == 0)

    if not own.all():
        causes.add("stride")
    if np.any(real & ~in_lines & ((rows - i) % 16 == 0) & ((cols - j) % 16 == 0)):
        causes.add("wrong-operand")
    # A stretch whose place was taken by values from elsewhere is more than lost.
    if np.any(in_lines & ~paired) or times.max() > 1 or (len(lost) and len(a) < k):
        causes.add("k-chunk")
    if len(lost) and lost[-1] == k - 1 and (len(a) < k or own.all()):
        causes.add("k-tail")
    if not len(lost) and len(a) > k and (len(a) % 16 == 0 or len(a) < k + 16):
        causes.add("k-padding")

    outputs, counts = np.unique((rows * n + cols)[paired], return_counts=True)
    whole = outputs[counts >= k]
    if not own.any() and len(whole) == 1 and paired.all():
        causes.add("tile-copy")
    if times.min() > 1 or (not len(lost) and len(whole) > 1):
        causes.add("stale-output")
    return causes
