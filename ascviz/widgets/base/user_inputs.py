"""What a user brings to the explorer: operands, and a kernel or a tiling."""

from typing import TYPE_CHECKING, Any

from ...errors import AscvizError
from ...hardware import CHIPS, as_factors, format_of, get_chip, get_format
from ...schedule import Schedule
from ...tiling import Tiling, retarget
from .calls import Given

if TYPE_CHECKING:
    from ...sim import Kernel

INPUTS = dict.fromkeys(name for chip in CHIPS.values() for name in chip.arch.k_depth)
_SPLITS_FROM_K = 512
_BUFFERS = "base_k", "db_l0c", "bias"


class UserInputs:
    """A user's operands and kernel, as the settings of a Problem.

    Attributes:
        settings: Where the controls start.
        fixed: The settings that cannot change, each with what it follows from.
        tiling, schedule: The user's own Tiling and Schedule.
        keywords: The rest of the kernel, which has no controls.
    """

    def __init__(self, a: object = None, b: object = None, kernel: object = None) -> None:
        self.operands = _operands(a, b)
        self.settings: dict[str, Any] = {}
        self.fixed: dict[str, str] = {}
        self.keywords: dict[str, Any] = {}
        self.tiling: Given | None = None
        self.schedule: Given | None = None
        if self.operands:
            (m, k), (_, n) = (operand.shape for operand in self.operands)
            self._fix("operands", "data", "seed", m=m, n=n, k=k)
            self.settings["dtype"] = str(format_of(self.operands[0]))
            self.settings["split_k"] = 4 if k >= _SPLITS_FROM_K else 1
        if kernel is not None:
            self._take_kernel(_kernel(kernel))

    @property
    def findings(self) -> dict[str, str]:
        """Labels for the settings that have no control, which would otherwise apply unseen."""
        settings = {"tiling": self.tiling, "schedule": self.schedule} | self.keywords
        return {
            f"your {name}": repr(value.value if isinstance(value, Given) else value)
            for name, value in settings.items()
            if value is not None
        }

    def _fix(self, source: str, *names: str, **values: Any) -> None:
        for name, value in values.items():
            if self.settings.setdefault(name, value) != value:
                raise AscvizError(
                    f"Your {source} has {name} = {value}, and your operands have "
                    f"{self.settings[name]}. Pass operands and a {source} that belong together."
                )
        self.fixed |= dict.fromkeys((*names, *values), source)

    def _take_kernel(self, kernel: "Kernel") -> None:
        self.settings |= {"cores": kernel.cores, "split_k": self._slices(kernel)}
        self.settings["k_shift"] = kernel.k_shift
        if kernel.chip:
            self.settings["chip"] = get_chip(kernel.chip).name
        for name in ("arithmetic", "overflow", "hf32", "fixpipe", "chunk"):
            if (value := getattr(kernel, name)) is not None:
                is_literal = isinstance(value, str | int)
                self.keywords[name] = value if is_literal else Given(name, value)
        if kernel.trans_b:
            self.keywords["trans_b"] = True
        if kernel.fixpipe:
            # It may convert to a type that the control does not list.
            self.keywords["out_dtype"] = kernel.out_dtype
            self._fix("kernel", "out_dtype")
        elif kernel.out_dtype and not kernel.tiling:
            self.settings["out_dtype"] = get_format(kernel.out_dtype).name
        if isinstance(own := kernel.schedule, Schedule):
            self.schedule = Given("schedule", own)
            settled = "schedule", "split_k", "cores", "k_shift", "base_m", "base_n", *_BUFFERS
            self._fix("schedule", *settled, m=own.m, n=own.n, k=own.k)
        elif kernel.chunk:
            self._fix("kernel", schedule=kernel.kind)
        else:
            self.settings["schedule"] = kernel.kind
        if kernel.tiling:
            self._take_tiling(kernel.tiling, kernel)

    def _slices(self, kernel: "Kernel") -> int:
        if kernel.split_k != "auto" or kernel.tiling:
            return kernel.split_k if isinstance(kernel.split_k, int) else 1
        if not self.operands:
            raise AscvizError('split_k="auto" depends on the shape. Pass operands, or a number.')
        m, n, k, dtype = (self.settings[name] for name in ("m", "n", "k", "dtype"))
        return kernel.resolve(m, n, k, dtype).tiling.split_k

    def _take_tiling(self, t: Tiling, kernel: "Kernel") -> None:
        dtype = self.settings.get("dtype", t.dtype) if "dtype" in t.assumed else t.dtype
        t = retarget(t, get_chip(kernel.chip or t.chip), get_format(dtype))
        if kernel.out_dtype and kernel.out_dtype != t.out_dtype:
            self.keywords["out_dtype"] = kernel.out_dtype
        self.tiling = Given("tiling", t)
        self.settings |= {"chip": t.chip.name, "split_k": t.split_k}
        settled = "chip", "out_dtype", "split_k", "cores", *_BUFFERS
        self._fix("tiling", *settled, m=t.m, n=t.n, k=t.k, dtype=t.dtype.name)


def _kernel(kernel: object) -> "Kernel":
    # Imported here, so that the tiling views open without Numba.
    from ...sim import check_kernel

    return check_kernel(kernel)


def _operands(a: object, b: object) -> tuple[Any, ...]:
    if a is None and b is None:
        return ()
    if a is None or b is None:
        raise AscvizError("Give both operands, a and b, or neither.")
    first, second = as_factors(a, b)
    if (dtype := str(format_of(first))) not in INPUTS:
        raise AscvizError(
            f"a is {dtype}, which no Cube takes. Convert both operands, as in "
            'av.cast(a, "float16").'
        )
    return first, second
