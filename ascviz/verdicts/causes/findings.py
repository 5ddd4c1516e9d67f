"""What the search for causes returns."""

from dataclasses import dataclass

# What usually lies behind each cause in an Ascend C kernel.
ADVICE = {
    "stride": (
        "Check the offset into the GlobalTensor, SetOrgShape, and srcDValue, srcStride and "
        "dstStride in DataCopy, LoadData and Fixpipe. Some count elements, some 32-byte blocks"
    ),
    "k-chunk": (
        "Check the K loop's offsets and cmatrixInitVal, which buffer of a ping-pong pair each "
        "step uses, and the SetFlag and WaitFlag or EnQue and DeQue that guard it"
    ),
    "k-tail": "Check that the count of K steps rounds up, and the k of the last Mmad or SetTail",
    "k-padding": (
        "Mmad reads whole fractals. Pass the true k, or clear the rest of the last one in L1 "
        "with InitConstValue or DataCopyPad"
    ),
    "wrong-operand": (
        "Check how the block index becomes the offsets of A and B, whether group_list holds "
        "counts or their running sums, and that a buffer is reloaded for each tile"
    ),
    "tile-missing": (
        "Check blockDim, that the counts of tiles round up, the size of the last tile, and that "
        "the output is read only after the stream is synchronised"
    ),
    "tile-copy": "Check how GetBlockIdx and the tile counters become the offsets of A, B and C",
    "layout": "Check each MatmulType's format and type, Nd2Nz in the copy in, and Fixpipe's nz2nd",
    "transposed": "Check isTrans in the MatmulType, the tiling and SetTensorA or SetTensorB",
    "bias": "Check SetBias and its offset for each tile, and that only one K slice adds the bias",
    "stale-output": (
        "Zero C before atomic adds, turn them off afterwards with SetAtomicNone, and set "
        "cmatrixInitVal in each tile's first Mmad"
    ),
    "epilogue": "If the kernel means to do this, state it. If not, check Fixpipe's parameters",
    "scale-index": "Check each tile's offset into the scales, and the axis of their broadcast",
    "saturation": "Check the overflow mode, and the type of each buffer on the way out",
}
CAUSES = (*ADVICE, "unknown")


@dataclass(frozen=True)
class Cause:
    """Something that the kernel did, confirmed on the output.

    Attributes:
        cause: One of `CAUSES`.
        detail: What happened, with the numbers that were measured.
        reproduced: The share of the suspects on which it was confirmed.
        advice: What usually lies behind it.
        rows, cols: The part of C that `detail` speaks of.
    """

    cause: str
    detail: str
    reproduced: float
    advice: str
    rows: range
    cols: range


@dataclass(frozen=True)
class Findings:
    """The confirmed causes, the widest first, and in `detail` what was measured of the rest."""

    causes: tuple[Cause, ...]
    detail: str
    notes: tuple[str, ...]
