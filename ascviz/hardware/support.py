"""Which Ascend C APIs and types Kirin X90 and Kirin 9030 support.

Sources: the data type page of the HarmonyOS CANN Kit migration guide, and for the rows marked
so, the Mmad, SetAtomicAdd and asc_dump pages of asc-devkit at 82b89a1.
"""

import re
from dataclasses import dataclass

from .chips import CHIPS, Chip
from .formats import FORMATS, Format

KIRINS = tuple(chip for chip in CHIPS.values() if chip.is_kirin)
BIAS_COPY = "DataCopy: L1 Buffer->Bias Table"
# From worst to best. "unknown" means that the table does not list the API.
STATUSES = ("breaks", "unknown", "caution", "works")

# What `L0cDtype` should be for float inputs, for each value of `__NPU_ARCH__`.
L0C_DTYPE: dict[int, Format] = {
    chip.arch.npu_arch: chip.l0c_format("float16")
    for chip in sorted(CHIPS.values(), key=lambda chip: chip.arch.npu_arch)
}


@dataclass(frozen=True)
class Support:
    """One row of the table.

    Attributes:
        apis: The APIs that it covers. Empty means every API.
        dtypes: The names of the formats that it covers. Empty means every format.
        status: One of `STATUSES`.
        reason: What Kirin lacks or does differently.
        instead: What to use or check.
        chips: The chips that it covers.
    """

    apis: tuple[str, ...]
    dtypes: tuple[str, ...]
    status: str
    reason: str
    instead: str
    chips: tuple[str, ...] = tuple(chip.name for chip in KIRINS)


def _all_but(*names: str) -> tuple[str, ...]:
    return tuple(name for name in FORMATS if name not in names)


_USE_HALF = "Use half, which ends at 65504."

# The first row that covers a use decides it.
KIRIN_SUPPORT = (
    Support(
        ("ToBfloat16", "ToFloat"),
        (),
        "breaks",
        "Kirin has no API that is tied to bfloat16_t.",
        "Keep the value in half or float, and convert with a plain cast.",
    ),
    Support(
        ("SetHF32", "SetHF32Mode", "SetHF32TransMode"),
        (),
        "breaks",
        "Kirin has no HF32 mode.",
        "Remove the call and use half inputs.",
    ),
    Support(
        (BIAS_COPY,),
        ("float16",),
        "caution",
        "Kirin's bias table takes half, but in another layout.",
        "Lay the bias out as the Data Movement page of the Kirin guide says.",
    ),
    Support(
        (BIAS_COPY,),
        (),
        "breaks",
        "Kirin's bias table takes only half, and in another layout.",
        "Use a half bias with half inputs, or add the bias after the matmul.",
    ),
    Support(
        ("GatherMask", "Cast", "Duplicate", "Brcb", "Gather", "Copy", "DataCopy"),
        ("bfloat16",),
        "breaks",
        "Kirin has no bfloat16_t.",
        _USE_HALF,
    ),
    Support(
        ("Mmad",),
        ("float32", "hf32"),
        "breaks",
        "Kirin's Cube has no float: inputs and L0C are half.",
        _USE_HALF,
    ),
    Support(("Sort32", "MrgSort"), ("float32",), "breaks", "Kirin cannot sort float.", _USE_HALF),
    Support(
        ("InitConstValue",),
        ("bfloat16", "float32", "int32", "uint32"),
        "breaks",
        "Kirin's InitConstValue takes neither bfloat16_t nor a 32-bit type.",
        "Use half or a 16-bit integer. To clear a buffer, fill twice as many 16-bit zeros.",
    ),
    Support(
        ("LoadData", "Fixpipe"),
        ("bfloat16", "float32", "hf32"),
        "breaks",
        "Kirin moves neither bfloat16_t nor float into or out of the Cube.",
        _USE_HALF,
    ),
    Support(("Cast",), ("int64",), "breaks", "Kirin's Cast has no int64_t.", "Use int32_t."),
    # The rows from here to the next comment are from asc-devkit.
    Support(
        ("SetAtomicAdd",),
        (),
        "breaks",
        "Kirin has one core and no atomic add.",
        "Sum all of K on that core (split_k=1).",
    ),
    Support(
        ("Mmad",),
        ("int8",),
        "caution",
        "The vendor's pages disagree on whether Kirin 9030 has an int8 Mmad.",
        "Try it on the device, or use half.",
        chips=("Kirin9030",),
    ),
    Support(
        ("Mmad",),
        _all_but("float16", "bfloat16", "int8", "int32"),
        "breaks",
        "Kirin's Cube takes only half and int8_t inputs.",
        "Use half or int8_t.",
    ),
    Support(
        ("asc_dump", "asc_dump_gm", "asc_dump_ubuf", "asc_dump_l1buf", "asc_dump_cbuf"),
        (),
        "breaks",
        "asc_dump is not offered on Kirin.",
        "Use DumpTensor, which Kirin has.",
    ),
    # These two hold wherever no row above does.
    Support((), ("bfloat16",), "breaks", "Kirin has no bfloat16_t.", _USE_HALF),
    Support(
        ("Cast",),
        (),
        "caution",
        "Kirin's Cast has fewer pairs of types.",
        "Look the pair up in the Ascend C API reference for Kirin.",
    ),
)


def _key(api: str) -> str:
    """An API's name without namespace, template arguments, case or punctuation."""
    name = re.split(r"[<(]", api.rpartition("::")[2])[0]
    return re.sub(r"\W|buffer", "", name.lower())


APIS = tuple(dict.fromkeys(api for row in KIRIN_SUPPORT for api in row.apis))
_BY_KEY = {_key(api): api for api in APIS} | dict.fromkeys(
    ("bias", "biastable", "datacopyl1bt"), BIAS_COPY
)
_WORKS = Support((), (), "works", "The table lists no difference.", "")
_UNKNOWN = Support(
    (),
    (),
    "unknown",
    "The table does not list this API.",
    "Check the spelling, then look it up in the Ascend C API reference for Kirin.",
)


def api_name(api: str) -> str:
    """The table's spelling of an API, such as "Mmad" for "AscendC::mmad", if it lists it."""
    return _BY_KEY.get(_key(api), api)


def depends_on_type(api: str) -> bool:
    """Whether the table needs a type to answer for this API."""
    return bool(next((row.dtypes for row in KIRIN_SUPPORT if api_name(api) in row.apis), ()))


def find_support(api: str, format: Format | None, chip: Chip) -> Support:
    """The row that decides whether a Kirin chip has this API for this type.

    `format` may be None only where `depends_on_type` is false.
    """
    api = api_name(api)
    rows = [row for row in KIRIN_SUPPORT if chip.name in row.chips]
    name = format and format.name
    for row in rows:
        if (not row.apis or api in row.apis) and (not row.dtypes or name in row.dtypes):
            return row
    return _WORKS if api in APIS else _UNKNOWN
