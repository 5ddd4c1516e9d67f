"""The library's types, instruction sets and blocking. Source: github.com/amd/aocl-dlp, 5.2.2."""

from dataclasses import dataclass

from ...errors import Argument, AscvizError, check_choice
from ...hardware import FORMATS, Format, FormatLike, get_format

#: Each includes those before it.
INSTRUCTION_SETS = ("AVX2", "AVX512F", "AVX512_VNNI", "AVX512_BF16")
#: Rows of C in a register tile.
MR = 6

_SHORT = {"float": "f", "bfloat": "bf", "uint": "u", "int": "s"}


@dataclass(frozen=True)
class Family:
    """The GEMM functions for one type of A.

    Attributes:
        a, b, accumulator: Their types.
        outputs: The types that C can have.
        needs: The least instruction set that runs them.
        native: The least that runs them without widening the inputs.
        kc: K indices in a block.
        interleave: K indices that one lane of an instruction takes.
    """

    a: Format
    b: Format
    accumulator: Format
    outputs: tuple[str, ...]
    needs: str
    native: str
    kc: int
    interleave: int

    def function(self, output: Format) -> str:
        """The library's name for the function with this output, such as "u8s8s32os8"."""
        a, b, accumulator, c = map(_short, (self.a, self.b, self.accumulator, output))
        return f"{a}{b}{accumulator}o{c}"

    def check_output(self, out_dtype: FormatLike | None) -> Format:
        output = self.accumulator if out_dtype is None else get_format(out_dtype)
        if output.name not in self.outputs:
            raise AscvizError(
                f"AOCL-DLP has no {output} output for {self.a} inputs. "
                f"Choose from {', '.join(self.outputs)}."
            )
        return output

    def check_isa(self, isa: str) -> str:
        """The full name of an instruction set that can run this family."""
        name = isa.upper().replace("AVX-", "AVX") if isinstance(isa, str) else isa
        check_choice("isa", name, (*INSTRUCTION_SETS, "AVX512"))
        name = INSTRUCTION_SETS[-1] if name == "AVX512" else name
        if not includes(name, self.needs):
            raise AscvizError(
                f"AOCL-DLP needs {self.needs} for {self.a} inputs, which a CPU with only {name} "
                "lacks. Pass ",
                Argument("isa", self.needs.lower()),
                ", or use float32 or bfloat16 inputs.",
            )
        return name


def _short(format: Format) -> str:
    return f"{_SHORT[format.name.rstrip('0123456789')]}{format.bits}"


_F32, _BF16, _U8, _S8, _S32 = (
    FORMATS[name] for name in ("float32", "bfloat16", "uint8", "int8", "int32")
)
_FROM_INT32 = ("int32", "int8", "uint8", "float32", "bfloat16", "float16")

#: By the type of A.
FAMILIES = {
    family.a.name: family
    for family in (
        Family(_F32, _F32, _F32, ("float32",), "AVX2", "AVX2", 512, 1),
        Family(_BF16, _BF16, _F32, ("float32", "bfloat16"), "AVX2", "AVX512_BF16", 4096, 2),
        Family(_U8, _S8, _S32, _FROM_INT32, "AVX512_VNNI", "AVX512_VNNI", 2048, 4),
        Family(_S8, _S8, _S32, _FROM_INT32, "AVX512_VNNI", "AVX512_VNNI", 2048, 4),
    )
}


def get_family(dtype: FormatLike) -> Family:
    """The functions whose A has this type."""
    name = get_format(dtype).name
    if name not in FAMILIES:
        raise AscvizError(
            f"av.aocl takes float32 or bfloat16 inputs, or uint8 or int8 times int8, not {name}. "
            "Convert them with av.cast."
        )
    return FAMILIES[name]


def includes(isa: str, other: str) -> bool:
    """Whether a CPU with one instruction set has the other."""
    return INSTRUCTION_SETS.index(isa) >= INSTRUCTION_SETS.index(other)
