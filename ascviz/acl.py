"""The runtime options (aclSysParamOpt), under the vendor's names and with its return codes.

In ordinary Python, use the context manager:

    with av.acl.options(deterministic=1):
        c = av.matmul(a, b, kernel)

By default a context's value wins over the process's. `use_cann9` selects what CANN 9 does in
place of what the manual says. Sources: the manual's aclSysParamOpt page, hicann/runtime
(acl_rt.h, context.cpp, api_c.cc) and hicann/opbase (op_dfx_util.h).
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from numbers import Integral
from typing import Any

from .errors import check_flag, check_int

ACL_SUCCESS = 0
ACL_ERROR_INVALID_PARAM = 100000
ACL_ERROR_RT_PARAM_INVALID = 107000
ACL_ERROR_RT_CONTEXT_NULL = 107002
ACL_ERROR_RT_SYSPARAMOPT_NOT_SET = 107021


class aclSysParamOpt(IntEnum):
    """The runtime options. All start at 0.

    Attributes:
        ACL_OPT_DETERMINISTIC: 1 gives the same bits on every run. 2 and 3 are the newer levels,
            strong consistency and batch consistency.
        ACL_OPT_ENABLE_DEBUG_KERNEL: 1 checks GM accesses in kernels compiled with `oom`.
        ACL_OPT_STRONG_CONSISTENCY: 1 also gives equal rows equal results. The vendor offered it
            on trial, outside commercial products, and now offers it as level 2.
    """

    ACL_OPT_DETERMINISTIC = 0
    ACL_OPT_ENABLE_DEBUG_KERNEL = 1
    ACL_OPT_STRONG_CONSISTENCY = 2


class aclCompileOpt(IntEnum):
    """The one compile option that is simulated."""

    ACL_OP_DEBUG_OPTION = 16


ACL_OPT_DETERMINISTIC, ACL_OPT_ENABLE_DEBUG_KERNEL, ACL_OPT_STRONG_CONSISTENCY = aclSysParamOpt
ACL_OP_DEBUG_OPTION = aclCompileOpt.ACL_OP_DEBUG_OPTION

_HIGHEST = {ACL_OPT_DETERMINISTIC: 3, ACL_OPT_ENABLE_DEBUG_KERNEL: 1, ACL_OPT_STRONG_CONSISTENCY: 1}
_DEBUG_WORDS = ("oom", "dump_bin", "dump_cce", "dump_loc", "ccec_O0", "ccec_g", "check_flag")
_CANN9 = "cann9"

_KEYS: dict[str, int | str] = {
    "deterministic": ACL_OPT_DETERMINISTIC,
    "strong_consistency": ACL_OPT_STRONG_CONSISTENCY,
    "debug_kernel": ACL_OPT_ENABLE_DEBUG_KERNEL,
    "oom": ACL_OP_DEBUG_OPTION,
    "cann9": _CANN9,
}

_Store = dict[int | str, int]


@dataclass(eq=False)
class aclrtContext:
    """A context's own option values. Each thread starts with a fresh context."""

    values: _Store = field(default_factory=dict)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.context: aclrtContext | None = aclrtContext()
        # What `options` puts in place of the process's values, for this thread alone.
        self.overrides: _Store = {}
        self.error = ""


_process: _Store = {}
_thread = _Thread()


def aclrtSetSysParamOpt(opt: int, value: int) -> int:
    """Set an option for the whole process. Returns 0, or an error code."""
    return _set(_process, opt, value)


def aclrtCtxSetSysParamOpt(opt: int, value: int) -> int:
    """Set an option for this thread's current context. Returns 0, or an error code."""
    return _no_context() if _thread.context is None else _set(_thread.context.values, opt, value)


def aclrtGetSysParamOpt(opt: int) -> tuple[int, int]:
    """Return (the process's value, return code). An option that was never set reads 0."""
    code = _check_option(opt)
    return 0 if code else _process_value(opt), code


def aclrtCtxGetSysParamOpt(opt: int) -> tuple[int, int]:
    """Return (the context's value, return code). The code is 107021 if it was never set."""
    if _thread.context is None:
        return 0, _no_context()
    if code := _check_option(opt):
        return 0, code
    if opt not in _thread.context.values:
        message = f"{aclSysParamOpt(opt).name} is not set in this context."
        return 0, _fail(ACL_ERROR_RT_SYSPARAMOPT_NOT_SET, message)
    return _thread.context.values[opt], ACL_SUCCESS


def aclSetCompileopt(opt: int, value: str) -> int:
    """Set a compile option for kernels compiled from now on. Returns 0, or an error code.

    `aclSetCompileopt(ACL_OP_DEBUG_OPTION, "oom")` compiles the bounds check in, and "" leaves it
    out. The vendor's other comma-separated words are accepted and change nothing here.
    """
    if not isinstance(opt, Integral) or opt != ACL_OP_DEBUG_OPTION:
        return _fail(ACL_ERROR_INVALID_PARAM, "Only ACL_OP_DEBUG_OPTION is simulated.")
    words = {word.strip() for word in str(value).split(",")} - {""}
    if not words.issubset(_DEBUG_WORDS):
        message = f"{value!r} is not a comma-separated list of {', '.join(_DEBUG_WORDS)}."
        return _fail(ACL_ERROR_INVALID_PARAM, message)
    _process[ACL_OP_DEBUG_OPTION] = "oom" in words
    return ACL_SUCCESS


def aclrtCreateContext(device_id: int = 0) -> tuple[aclrtContext, int]:
    """Make a context with no options set, and make it current. Returns (context, 0).

    There is one simulated device, so `device_id` changes nothing.
    """
    _thread.context = aclrtContext()
    return _thread.context, ACL_SUCCESS


def aclrtGetCurrentContext() -> tuple[aclrtContext | None, int]:
    """Return (this thread's context, return code)."""
    return _thread.context, _no_context() if _thread.context is None else ACL_SUCCESS


def aclrtSetCurrentContext(context: aclrtContext) -> int:
    """Make a context current in this thread. Returns 0, or an error code."""
    if code := _check_context(context):
        return code
    _thread.context = context
    return ACL_SUCCESS


def aclrtDestroyContext(context: aclrtContext) -> int:
    """Forget a context's options. If it was current, this thread is left with no context."""
    if code := _check_context(context):
        return code
    context.values.clear()
    if _thread.context is context:
        _thread.context = None
    return ACL_SUCCESS


def aclGetRecentErrMsg() -> str:
    """Say why this thread's last failed call failed, and forget it."""
    message, _thread.error = _thread.error, ""
    return message


def use_cann9(on: bool = True) -> None:
    """Select what CANN 9's source code does in place of the manual, for the whole process.

    Operators then read determinism from the process alone and the debug flag from the context
    alone, and strong consistency needs ACL_OPT_DETERMINISTIC too. Dumps are on by default, go
    through a ring buffer, and include L1 on the 950.
    """
    _process[_CANN9] = check_flag("on", on)


def reset() -> None:
    """Put the process's options, and this thread's context, back as they were at the start."""
    _process.clear()
    _thread.context = aclrtContext()


@contextmanager
def options(
    *,
    deterministic: int | None = None,
    strong_consistency: bool | None = None,
    debug_kernel: bool | None = None,
    oom: bool | None = None,
    cann9: bool | None = None,
) -> Iterator[None]:
    """Set options for a `with` block, in this thread alone. None leaves one as it is.

    The block runs in a copy of the current context, so context options set inside it end with it.

    Args:
        deterministic: ACL_OPT_DETERMINISTIC: a level from 0 to 3, or a bool.
        strong_consistency: ACL_OPT_STRONG_CONSISTENCY.
        debug_kernel: ACL_OPT_ENABLE_DEBUG_KERNEL.
        oom: Whether kernels are compiled with the bounds check.
        cann9: See `use_cann9`.
    """
    switches = {
        "strong_consistency": strong_consistency,
        "debug_kernel": debug_kernel,
        "oom": oom,
        "cann9": cann9,
    }
    values = {_KEYS[x]: int(check_flag(x, on)) for x, on in switches.items() if on is not None}
    if deterministic is not None:
        values[ACL_OPT_DETERMINISTIC] = _checked_level("deterministic", deterministic)
    before = _thread.context, _thread.overrides
    _thread.context = aclrtContext(_context_values() | values)
    _thread.overrides = _thread.overrides | values
    try:
        yield
    finally:
        _thread.context, _thread.overrides = before


def is_cann9() -> bool:
    """Whether CANN 9's behaviour is selected. See `use_cann9`."""
    return bool(_process_value(_CANN9))


def determinism_level(given: int | None = None) -> int:
    """The determinism level, 0 to 3, that an operator started now obeys, unless one is `given`."""
    if given is not None:
        return _checked_level("determinism", given)
    return _level(is_cann9()) if _anything_set() else 0


def determinism_notes(given: int | None = None) -> tuple[str, ...]:
    """A sentence on what CANN 9 does differently, if that would change `determinism_level`."""
    if given is not None or not _anything_set():
        return ()
    manual, cann9 = _level(False), _level(True)
    if manual == cann9:
        return ()
    return (
        f"These options give determinism level {manual} by the manual, but level {cann9} on "
        "CANN 9, which reads them from the process alone and ignores strong consistency without "
        f"determinism. aclrtSetSysParamOpt(ACL_OPT_DETERMINISTIC, {manual}) suits both.",
    )


def compiles_oom() -> bool:
    """Whether a kernel compiled now has the bounds check in it."""
    return bool(_process_value(ACL_OP_DEBUG_OPTION))


def debug_kernel(cann9: bool | None = None) -> bool:
    """Whether operators see ACL_OPT_ENABLE_DEBUG_KERNEL set, with or without `use_cann9`."""
    if is_cann9() if cann9 is None else cann9:
        return bool(_context_values().get(ACL_OPT_ENABLE_DEBUG_KERNEL))
    return bool(_value(ACL_OPT_ENABLE_DEBUG_KERNEL))


def options_set() -> dict[str, dict[str, int]]:
    """The values that are set in the "process" and in the "context", by `options`' keywords."""
    if not _anything_set():
        return {}
    stores = {"process": _process | _thread.overrides, "context": _context_values()}
    return {
        place: {name: int(store[key]) for name, key in _KEYS.items() if key in store}
        for place, store in stores.items()
    }


@contextmanager
def exactly(values: Mapping[str, Mapping[str, int]]) -> Iterator[None]:
    """Have just the options that `options_set` gave for a `with` block, in this thread alone."""
    unset: dict[str, Any] = dict.fromkeys(_KEYS, 0)
    with options(**{**unset, **values.get("process", {})}):
        own = values.get("context", {})
        _thread.context = aclrtContext({_KEYS[name]: int(own[name]) for name in own})
        yield


def _anything_set() -> bool:
    return bool(_process or _thread.overrides or _context_values())


def _checked_level(name: str, level: int) -> int:
    number = int(level) if isinstance(level, bool) else level
    return check_int(name, number, 0, _HIGHEST[ACL_OPT_DETERMINISTIC])


def _level(cann9: bool) -> int:
    read = _process_value if cann9 else _value
    level = read(ACL_OPT_DETERMINISTIC)
    return max(level, 2) if read(ACL_OPT_STRONG_CONSISTENCY) and (level or not cann9) else level


def _context_values() -> _Store:
    context = _thread.context
    return {} if context is None else context.values


def _process_value(key: int | str) -> int:
    return _thread.overrides.get(key, _process.get(key, 0))


def _value(opt: int) -> int:
    return _context_values().get(opt, _process_value(opt))


def _set(store: _Store, opt: int, value: int) -> int:
    if code := _check_option(opt):
        return code
    option = aclSysParamOpt(opt)
    if not isinstance(value, Integral) or not 0 <= value <= _HIGHEST[option]:
        message = f"{option.name} takes 0 to {_HIGHEST[option]}, not {value!r}."
        return _fail(ACL_ERROR_RT_PARAM_INVALID, message)
    store[option] = int(value)
    return ACL_SUCCESS


def _check_option(opt: object) -> int:
    if isinstance(opt, Integral) and opt in _HIGHEST:
        return ACL_SUCCESS
    names = ", ".join(option.name for option in aclSysParamOpt)
    return _fail(ACL_ERROR_INVALID_PARAM, f"{opt!r} is not one of av.acl's {names}.")


def _check_context(context: object) -> int:
    if isinstance(context, aclrtContext):
        return ACL_SUCCESS
    return _fail(ACL_ERROR_INVALID_PARAM, f"{context!r} is not a context from aclrtCreateContext.")


def _no_context() -> int:
    return _fail(ACL_ERROR_RT_CONTEXT_NULL, "This thread has no context. Call aclrtCreateContext.")


def _fail(code: int, message: str) -> int:
    _thread.error = message
    return code
