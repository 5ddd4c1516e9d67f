"""Progress that appears only once work has proved to be long, and leaves nothing behind."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Listener: TypeAlias = Callable[[str], None]

QUIET_SECONDS = 2.0
_RENEW_SECONDS = 0.2
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Yield `items`, and show how far they have got if that takes over `QUIET_SECONDS`.

    Progress goes to the listener if there is one, else under a notebook's cell, else to a bar
    on standard error.
    """
    if listener := _listener.get() or _line_under_cell():
        return _told(items, label, len(items) if isinstance(items, Sized) else total, listener)
    bar: Iterable[T] = _bar_class()(items, label, total, delay=QUIET_SECONDS, leave=False)
    return bar


@cache
def _bar_class() -> Any:
    from tqdm import tqdm

    # tqdm's own lock comes from multiprocessing, and making it fixes the start method.
    return type("Bar", (tqdm,), {"_lock": threading.RLock()})


@contextmanager
def progress_to(listener: Listener) -> Iterator[None]:
    """Pass this thread's progress to `listener`: lines of text, and "" when a job has ended."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _told(items: Iterable[T], label: str, total: int | None, listener: Listener) -> Iterator[T]:
    start = time.monotonic()
    due, shown = QUIET_SECONDS, False
    try:
        for done, item in enumerate(items, 1):
            yield item
            if (spent := time.monotonic() - start) >= due:
                due, shown = spent + _RENEW_SECONDS, True
                rest = f" of {total:,}, {spent * (total / done - 1):,.0f} s left" if total else ""
                listener(f"{label}: {done:,}{rest}")
    finally:
        if shown:
            listener("")


def _line_under_cell() -> Listener | None:
    """An output that can be emptied. A bar on standard error would leave a red strip."""
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        return None
    from IPython.display import display

    handle: Any = None

    def show(text: str) -> None:
        nonlocal handle
        bundle = {"text/plain": text} if text else {}
        if handle:
            handle.update(bundle, raw=True)
        else:
            handle = display(bundle, raw=True, display_id=True)

    return show
