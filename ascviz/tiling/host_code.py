"""A tiling as C++ for an operator's host side. Source: asc-devkit, the Matmul tiling API."""

from collections.abc import Iterator

from ..errors import AscvizError
from ..hardware import Format
from .fields import FIELDS, TilingFields
from .rules import violations

_DATA_TYPES = {
    "float16": "DT_FLOAT16",
    "bfloat16": "DT_BF16",
    "float32": "DT_FLOAT",
    "hf32": "DT_FLOAT",
    "int4": "DT_INT4",
    "int8": "DT_INT8",
    "uint8": "DT_UINT8",
    "int32": "DT_INT32",
    "hifloat8": "DT_HIFLOAT8",
    "float8_e4m3fn": "DT_FLOAT8_E4M3FN",
    "float8_e5m2": "DT_FLOAT8_E5M2",
    "float4_e2m1": "DT_FLOAT4_E2M1",
    "float4_e1m2": "DT_FLOAT4_E1M2",
}
_ALWAYS_SET = """
    usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK
    stepM stepN stepKa stepKb depthA1 depthB1 dbL0A dbL0B dbL0C iterateOrder isBias
""".split()  # noqa: SIM905


def host_code(t: TilingFields) -> str:
    """Calls that describe the problem and run GetTiling, then setters that pin `t`'s fields."""
    context = ", ".join(f"{name}={value}" for name, value in t.context.items() if value)
    lines = [
        f"// {context}",
        *(f"// {violation}" for violation in violations(t)),
        *([f"// Assumed, so check them: {t.assumptions}"] if t.assumed else []),
        '// Needs "tiling/tiling_api.h", and the tiling function\'s gert::TilingContext* context.',
        "using namespace matmul_tiling;",
        "platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());",
        "MultiCoreMatmulTiling planner(platform);",
        *(f"planner.{call};" for call in _calls(t)),
        "optiling::TCubeTiling tiling;  // Or the member of your own tiling data.",
        "if (planner.GetTiling(tiling) == -1) {",
        "    return ge::GRAPH_FAILED;",
        "}",
        "// GetTiling chooses blocks of its own, and ignores a fixed baseK, so set them here.",
        *(f"tiling.set_{name}({value});" for name, value in _pinned(t)),
    ]
    return "\n".join(lines) + "\n"


def _calls(t: TilingFields) -> Iterator[str]:
    yield f"SetDim({t.used_core_num})"
    for name, layout, is_transposed in (("A", t.a_format, t.trans_a), ("B", t.b_format, t.trans_b)):
        yield f"Set{name}Type({_operand(layout, t.dtype)}, {str(is_transposed).lower()})"
    yield f"SetCType({_operand('ND', t.out_dtype)})"
    if t.is_bias:
        yield f"SetBiasType({_operand('ND', t.bias_dtype or t.l0c_dtype)})"
    yield f"EnableBias({str(bool(t.is_bias)).lower()})"
    if t.dtype.element:
        yield "SetMadType(MatrixMadType::MXMODE)"
    yield f"SetOrgShape({t.m}, {t.n}, {t.ka}, {t.kb})"
    yield f"SetShape({t.m}, {t.n}, {t.k})"
    if t.split_k > 1:
        yield "EnableMultiCoreSplitK(true)"


def _operand(layout: str, format: Format) -> str:
    name = _DATA_TYPES.get(format.element or format.name)
    if name is None:
        raise AscvizError(f"The tiling API has no DataType for {format}. Plan with another type.")
    return f"TPosition::GM, CubeFormat::{layout}, matmul_tiling::DataType::{name}"


def _pinned(t: TilingFields) -> Iterator[tuple[str, int]]:
    """The blocks, and any other field that has a value. GetTiling fills in the rest."""
    fields = t.to_dict()
    yield from ((name, fields[name]) for name in _ALWAYS_SET)
    for name, ours in FIELDS.items():
        if name not in _ALWAYS_SET and fields[name] != getattr(TilingFields, ours):
            yield name, fields[name]
