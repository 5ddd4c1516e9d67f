"""A tiled matmul on flat memory, written as one would write it in Ascend C.

`npu.copy(to, at, pitch, source, at, pitch, rows, columns)` moves a block, and
`npu.mmad(sums, pitch, a, at, pitch, b, at, pitch, m, n, k, keep)` multiplies two.
"""


def matmul(npu, a, b, bias, c, m, n, k, base_m, base_n, base_k, cores):
    tiles_m = (m + base_m - 1) // base_m
    tiles_n = (n + base_n - 1) // base_n
    steps = (k + base_k - 1) // base_k
    a_size = base_m * base_k
    b_size = base_k * base_n
    for core in range(cores):
        a_local, b_local, sums = npu.buffers()
        for tile in range(core, tiles_m * tiles_n, cores):
            row = tile // tiles_n * base_m
            col = tile % tiles_n * base_n
            height = min(base_m, m - row)
            width = min(base_n, n - col)
            if bias is not None:
                npu.copy(sums, 0, base_n, bias, col, 0, height, width)
            ping = 0
            summed = 0
            # Each turn loads one chunk of K, and multiplies the one that the turn before loaded.
            for step in range(steps + 1):
                if step < steps:
                    start = step * base_k
                    depth = min(base_k, k - start)
                    a_at = ping * a_size
                    b_at = ping * b_size
                    if depth < base_k:
                        npu.clear(a_local, a_at, a_size)
                    npu.copy(a_local, a_at, base_k, a, row * k + start, k, height, depth)
                    npu.copy(b_local, b_at, base_n, b, start * n + col, n, depth, width)
                ping = 1 - ping
                if step > 0:
                    padded = (min(base_k, k - summed) + 15) // 16 * 16
                    keep = step > 1 or bias is not None
                    left = a_local, ping * a_size, base_k
                    right = b_local, ping * b_size, base_n
                    npu.mmad(sums, base_n, *left, *right, height, width, padded, keep)
                    summed += base_k
            npu.copy(c, row * n + col, n, sums, 0, base_n, height, width)
