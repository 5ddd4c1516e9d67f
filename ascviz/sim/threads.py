"""Shares work among as many threads as Numba is set to use."""

import atexit
import ctypes
import os
import sys
import threading
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

import numba

from ..progress import track
from .native import team
from .native.routines import address_of, from_python

T = TypeVar("T")
R = TypeVar("R")

# Below this many products for each thread, waking it costs more than it saves.
_WORTH_A_THREAD = 2**22
_WORTH_PROGRESS = 2**32
_IDLE_SECONDS = 1.0

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
_GIVE_WAY = ctypes.cast(_yield, ctypes.c_void_p).value or 0


def thread_count(products: int, worth_one: int = _WORTH_A_THREAD) -> int:
    """The threads for a job of this size. NUMBA_NUM_THREADS or numba.set_num_threads caps it."""
    if products < 2 * worth_one:
        return 1
    return min(_allowed_threads(), products // worth_one)


def _allowed_threads() -> int:
    # Asking Numba would start its own threads, and that fixes multiprocessing's start method.
    try:
        numba.threading_layer()
    except ValueError:
        return int(vars(numba.config)["NUMBA_NUM_THREADS"])
    return int(numba.get_num_threads())


def run_all(work: Callable[[T], R], tasks: Sequence[T], products: int, label: str) -> Iterator[R]:
    """Yield each task's result in order, with progress for long jobs.

    `products` is the whole job's cost, counted in a matmul's products: about 50 a nanosecond.
    An interrupt drops the tasks not yet begun.
    """
    threads = min(thread_count(products), len(tasks))
    results = _shared(work, tasks, threads) if threads > 1 else map(work, tasks)
    yield from track(results, label, len(tasks)) if products > _WORTH_PROGRESS else results


def run_compiled(routine: int, arguments: Sequence[int], threads: int) -> Sequence[int]:
    """Call a routine on this thread, and on others that come in time, up to `threads` in all.

    Each gets a `team.Seat`. Returns the arguments as the calls left them.
    """
    leads = threads > 1 and _crew.leader.acquire(blocking=False)
    try:
        if leads:
            _crew.have_watching(threads - 1)
        job = array("q", (*_crew.watch, routine, threads if leads else 1, *arguments))
        from_python(team.lead)(address_of(job))
    finally:
        if leads:
            _crew.leader.release()
    return job[len(team.LeadArguments._fields) :]


def _shared(work: Callable[[T], R], tasks: Sequence[T], threads: int) -> Iterator[R]:
    """The caller takes tasks too, so it never waits for a thread that has not begun."""
    futures: dict[int, Future[R]] = {index: Future() for index in range(len(tasks))}
    unclaimed = iter(range(len(tasks)))

    def do_next() -> bool:
        index = next(unclaimed, None)
        if index is None:
            return False
        try:
            futures[index].set_running_or_notify_cancel()
            futures[index].set_result(work(tasks[index]))
        except BaseException as error:
            futures[index].set_exception(error)
            raise
        return True

    def do_all() -> None:
        # The caller gets any error from the task's future.
        with suppress(BaseException):
            while do_next():
                pass

    _crew.start(do_all, threads - 1)
    try:
        for index in range(len(tasks)):
            while not futures[index].done() and do_next():
                pass
            yield futures[index].result()
            del futures[index]
    finally:
        for index in unclaimed:
            del futures[index]
        wait([future for future in futures.values() if future.running()])


class _Crew:
    """Threads that stay for a while after a job, since waking one is quicker than starting one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._members: list[threading.Thread] = []
        self._board = array("q", [0] * team.Board.SIZE)
        # One entry for each thread that watches the board, or has been asked to.
        self._watchers: list[None] = []
        self.watch = array("q", (address_of(self._board), _GIVE_WAY))
        self.leader = threading.Lock()

    def start(self, job: Callable[[], None], count: int) -> None:
        """Offer a job to so many threads. They may come late, or not at all."""
        self._hire(count)
        for _ in range(count):
            self._jobs.put(job)
        self._board[team.Board.RECALLS] += 1

    def have_watching(self, count: int) -> None:
        self._hire(count)
        for _ in range(count - len(self._watchers)):
            job = partial(self._watch, from_python(team.watch))
            self._watchers.append(None)
            self._jobs.put(job)

    def dismiss(self) -> None:
        """See that no thread is in compiled code, which an exiting interpreter may free."""
        while self._watchers and any(member.is_alive() for member in self._members):
            self._board[team.Board.RECALLS] += 1
            time.sleep(0.001)

    def _hire(self, count: int) -> None:
        self._members = [member for member in self._members if member.is_alive()]
        for _ in range(count - len(self._members)):
            member = threading.Thread(target=self._serve, name="ascviz", daemon=True)
            member.start()
            self._members.append(member)

    def _serve(self) -> None:
        with suppress(Empty):
            while True:
                self._jobs.get(timeout=_IDLE_SECONDS)()

    def _watch(self, watch: Callable[[int], None]) -> None:
        watch(address_of(self.watch))
        # A leader may have counted on this thread while it was waiting for the GIL to leave.
        while self._board[team.Board.JOB] and self._jobs.empty():
            watch(address_of(self.watch))
        self._watchers.pop()


_crew = _Crew()
atexit.register(_crew.dismiss)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_crew.reset)
