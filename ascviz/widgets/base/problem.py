"""The matmul that several views look at together."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ...errors import Argument, AscvizError, check_choice, check_flag, check_int
from ...hardware import cast, ceil_div, format_of, get_chip, get_format
from ...planner import plan, with_base
from ...schedule import BUILDERS, SCHEDULES
from ...studies.operands import DATA, random_operand
from ...tiling import slice_unit
from . import controls
from .calls import Call, Expression, Given
from .user_inputs import INPUTS, UserInputs

# A slider dragged to its end must not tie the kernel up for minutes.
MAX_PRODUCTS = 1 << 35

# These give idle cores, several base blocks to a core, tails and padding, and bits that differ
# both between runs and between rows.
DEFAULTS: dict[str, Any] = {
    "chip": "Ascend910B1",
    "dtype": "float16",
    "out_dtype": None,
    "m": 300,
    "n": 296,
    "k": 4096,
    "data": "normal",
    "seed": 0,
    "schedule": "matmul_api",
    "split_k": 7,
    "cores": None,
    "k_shift": True,
    "base_m": None,
    "base_n": None,
    "base_k": None,
    "db_l0c": None,
    "bias": False,
}
GROUPS = {
    "Problem": ("chip", "dtype", "out_dtype", "m", "n", "k", "data", "seed"),
    "Kernel": ("schedule", "split_k", "cores", "k_shift"),
    "Tiling": ("base_m", "base_n", "base_k", "db_l0c", "bias"),
}
_BASES = range(16, 513, 16)
_BASE_KS = (16, 32, 48, 64, 96, 128, 192, 256, 512, 1024)


def _or_auto(values: Iterable[object]) -> dict[str, Any]:
    return controls.with_blank("auto", values)


def _make_controls() -> dict[str, controls.Control]:
    choice, start = controls.choice, DEFAULTS
    outputs = "float32", "float16", "bfloat16", "int32"
    return {
        "chip": choice("Chip", controls.chips(), start["chip"]),
        "dtype": choice("Input", [name for name in INPUTS if name != "hf32"], start["dtype"]),
        "out_dtype": choice("Output", _or_auto(outputs), None, "auto is the type of L0C"),
        **{name: controls.Size(name.upper(), start[name]) for name in "mnk"},
        "data": choice("Data", DATA, start["data"], "How the operands are drawn"),
        "seed": controls.number("Seed", start["seed"], "Fixes the operands"),
        "schedule": choice("Schedule", SCHEDULES, start["schedule"], "The kind of kernel"),
        "split_k": controls.slider("K slices", start["split_k"], 1, 24, tip="One core for each"),
        "cores": choice("Cores", _or_auto([]), None),
        "k_shift": controls.k_shift(start["k_shift"]),
        "base_m": choice("baseM", _or_auto(_BASES), None),
        "base_n": choice("baseN", _or_auto(_BASES), None),
        "base_k": choice("baseK", _or_auto(_BASE_KS), None),
        "db_l0c": choice("L0C buffers", _or_auto([1, 2]), None, "dbL0C"),
        "bias": controls.toggle("Room for a bias", False, "In the bias table and L1"),
    }


class Problem:
    """A matmul's settings with their controls. Every view that is given it follows it.

    Read a setting as an attribute, and change any with `set`. `DEFAULTS` lists them. The K slices
    shrink to what K and the cores allow, and grow back when they can.

    Args:
        a, b: Your own operands, which fix m, n and k. Otherwise they are drawn from the seed.
        kernel: Your own Kernel, Tiling or Schedule. The controls start from it, and those that
            a tiling or a schedule settles are left out.
    """

    def __init__(
        self, a: object = None, b: object = None, kernel: object = None, **settings: Any
    ) -> None:
        self.own = UserInputs(a, b, kernel)
        self._listeners: list[Callable[[], None]] = []
        self._quiet = False
        self._wanted_slices: int = DEFAULTS["split_k"]
        self.controls = _make_controls()
        self.fixed: dict[str, str] = {}
        try:
            self.set(**self.own.settings)
            self.fixed = self.own.fixed
            self.set(**settings)
        except AscvizError:
            self.close()
            raise
        for name, control in self.controls.items():
            control.observe(partial(self._moved, name), "value")

    def __getattr__(self, name: str) -> Any:
        if name not in DEFAULTS:
            raise AttributeError(name)
        return self.controls[name].value

    @property
    def k_shift(self) -> bool:
        """False where the schedule has no K shift."""
        return bool(self.controls["k_shift"].value) and "k_shift" not in self.moot

    @property
    def moot(self) -> list[str]:
        """The settings that the others leave with no effect."""
        moot = ["split_k"] if self._most_slices == 1 else []
        return moot if BUILDERS[self.schedule].shifts else [*moot, "k_shift"]

    @property
    def fixes_tiling(self) -> bool:
        """Whether the kernel is given a tiling, and does not plan its own."""
        return bool(self.own.tiling) or any(getattr(self, name) for name in GROUPS["Tiling"])

    @property
    def _most_slices(self) -> int:
        if not BUILDERS[self.schedule].splits or self.own.schedule:
            return 1
        cores: int = self.cores or get_chip(self.chip).cores
        return max(1, min(cores, ceil_div(self.k, slice_unit(self.dtype))))

    def __repr__(self) -> str:
        return f"Problem({', '.join(f'{name}={getattr(self, name)!r}' for name in DEFAULTS)})"

    def set(self, **settings: Any) -> None:
        """Change several settings, and update the views once."""
        chip = get_chip(settings.get("chip", self.chip))
        checked = {name: self._checked(name, x, chip.cores) for name, x in settings.items()}
        self._wanted_slices = checked.pop("split_k", self._wanted_slices)
        cores = checked.pop("cores", self.cores)
        self._quiet = True
        try:
            for name, value in checked.items():
                self.controls[name].value = value
            fitting = cores if cores and cores <= chip.cores else None
            controls.refill(self.controls["cores"], _or_auto(range(1, chip.cores + 1)), fitting)
            slider, most = self.controls["split_k"], self._most_slices
            # Not in one message: the browser would clip the value to the old range.
            slider.max = max(most, 2)
            slider.value = min(self._wanted_slices, most)
        finally:
            self._quiet = False
        for listener in list(self._listeners):
            listener()

    def _checked(self, name: str, value: Any, cores: int) -> Any:
        control = self.controls[check_choice("A setting", name, DEFAULTS)]
        if name == "chip":
            value = get_chip(value).name
        elif name.endswith("dtype") and value is not None:
            value = get_format(value).name
        if name in self.fixed and value != control.value:
            raise AscvizError(f"{name} follows from your {self.fixed[name]}. Leave it out.")
        if name == "cores":
            return None if value is None else check_int(name, value, 1, cores)
        if isinstance(DEFAULTS[name], bool):
            return check_flag(name, value)
        if hasattr(control, "options"):
            values = [x[1] if isinstance(x, tuple) else x for x in control.options]
            return check_choice(name, value, values)
        return check_int(name, value, 0 if name == "seed" else 1)

    def _moved(self, name: str, change: Any) -> None:
        """A typed number stays even if it is out of range. The views say what is wrong."""
        if not self._quiet:
            self.set(**({name: change.new} if name == "split_k" else {}))

    def listen(self, listener: Callable[[], None]) -> None:
        """Call `listener` after each change, until `forget`."""
        self._listeners.append(listener)

    def forget(self, listener: Callable[[], None]) -> None:
        self._listeners.remove(listener)

    def operands(self, m: int | None = None) -> tuple[Expression, Expression]:
        """A and B. `m` stands in for M where A is drawn at random."""
        if own := self.own.operands:
            a, b = (self._converted(name, x) for name, x in zip("ab", own, strict=True))
            return a, b
        rows, n, k = (check_int(x, getattr(self, x)) for x in "mnk")
        if rows * n * k > MAX_PRODUCTS:
            raise AscvizError(
                f"M x N x K is {rows * n * k:,}, and a live view takes up to {MAX_PRODUCTS:,}. "
                "Choose a smaller shape, or run this one from a cell."
            )
        drawn = {"dtype": self.dtype, "data": self.data, "seed": self.seed}
        return (
            Call(random_operand, m or rows, k, **drawn).named("a"),
            Call(random_operand, k, n, **drawn, side="b").named("b"),
        )

    def _converted(self, name: str, operand: Any) -> Expression:
        given = Given(name, operand, f"your operand {name.upper()}")
        same = self.dtype == str(format_of(self.own.operands[0]))
        return given if same else Call(cast, given, self.dtype).named(f"{name}_{self.dtype}")

    def plan(self) -> Expression:
        """`av.plan` for these settings, legal or not.

        A tiling of the user's own stands in for that, with any base block that is set.
        """
        self._check_input()
        if own := self.own.tiling:
            if not (self.base_m or self.base_n):
                return own
            base = (getattr(self, x) or own.attribute(x) for x in ("base_m", "base_n"))
            return Call(with_base, own, *base).named("tried")
        names = "chip", "dtype", "out_dtype", "cores", "split_k", *GROUPS["Tiling"]
        keywords = {name: getattr(self, name) or None for name in names}
        return Call(plan, self.m, self.n, self.k, **keywords, check=False).named("tiling")

    def kernel(self, **changes: Any) -> Call:
        """`av.Kernel` for these settings. `changes` replace or add keywords."""
        from ...sim import Kernel

        self._check_input()
        keywords = {"chip": self.chip, "out_dtype": self.out_dtype, "split_k": self.split_k}
        if self.fixes_tiling and "tiling" not in changes:
            keywords = {"tiling": self.plan()}
        keywords |= {"cores": self.cores, "k_shift": self.k_shift or None}
        keywords |= {"schedule": self.own.schedule or self.schedule} | self.own.keywords | changes
        if "split_k" in self.moot:
            keywords.pop("split_k", None)
        return Call(Kernel, **keywords).named("kernel")

    def _check_input(self) -> None:
        if self.dtype not in (types := get_chip(self.chip).arch.k_depth):
            listed = ", ".join(name for name in types if name != "hf32")
            said = f"{self.chip} has no {self.dtype} matmul. Set "
            raise AscvizError(said, Argument("dtype"), f" to one of {listed}, or change the chip.")

    def trace(self, at: tuple[int, int]) -> Call:
        """`av.trace` of C[at] under this problem's kernel."""
        from ...sim import trace

        return Call(trace, *self.operands(), self.kernel(), at=at, seed=self.seed)

    def close(self) -> None:
        """Free the controls and the operands."""
        for control in self.controls.values():
            controls.close_all(control)
        self.own = UserInputs()
