"""Shares work among as many threads as Numba is set to use."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

import numba

from ..progress import track

T = TypeVar("T")
R = TypeVar("R")

# Below this many products for each thread, waking it costs more than it saves.
_WORTH_A_THREAD = 2**22
_WORTH_PROGRESS = 2**32
_IDLE_SECONDS = 1.0


def thread_count(products: int) -> int:
    """The threads for a job of this size. NUMBA_NUM_THREADS or numba.set_num_threads caps it."""
    if products < 2 * _WORTH_A_THREAD:
        return 1
    return min(_allowed_threads(), products // _WORTH_A_THREAD)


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


def _shared(work: Callable[[T], R], tasks: Sequence[T], threads: int) -> Iterator[R]:
    """The caller takes tasks too, so it never waits for a thread that has not begun."""
    futures: dict[int, Future[R]] = {index: Future() for index in range(len(tasks))}
    unclaimed = iter(range(len(tasks)))

    def do_next() -> bool:
        index = next(unclaimed, None)
        if index is None:
            return False
        try:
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


class _Crew:
    """Threads that stay for a while after a job, since waking one is quicker than starting one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._members: list[threading.Thread] = []

    def start(self, job: Callable[[], None], count: int) -> None:
        """Offer a job to so many threads. They may come late, or not at all."""
        self._members = [member for member in self._members if member.is_alive()]
        for _ in range(count - len(self._members)):
            member = threading.Thread(target=self._serve, name="ascviz", daemon=True)
            member.start()
            self._members.append(member)
        for _ in range(count):
            self._jobs.put(job)

    def _serve(self) -> None:
        with suppress(Empty):
            while True:
                self._jobs.get(timeout=_IDLE_SECONDS)()


_crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_crew.reset)
