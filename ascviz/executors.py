"""Running a study's jobs here, on a `concurrent.futures` executor or on a Dask client."""

import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, Future, as_completed
from functools import partial
from typing import Any, TypeVar

from .errors import Argument, AscvizError

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Answer = TypeVar("Answer")


def check_executor(executor: object) -> None:
    """Raise, before any work, unless `run_each` takes this."""
    if not (executor is None or isinstance(executor, Executor) or _is_dask(executor)):
        raise AscvizError(
            Argument("executor"),
            " must be a dask.distributed.Client or a concurrent.futures executor, such as "
            f"ProcessPoolExecutor(), not {executor!r:.60}.",
        )


def run_each(
    work: Callable[[Shared, Job], Answer], shared: Shared, jobs: Sequence[Job], executor: Any = None
) -> Generator[tuple[Job, Answer | Exception], None, None]:
    """Yield each job as it ends, with `work(shared, job)` or the exception that it raised.

    Closing the generator cancels the jobs that have not begun. Dask gets `shared` once, and a pool
    of processes gets it with every job.

    Example:
        >>> list(run_each(pow, 2, [3, 4]))
        [(3, 8), (4, 16)]
    """
    check_executor(executor)
    if executor is None:
        return ((job, _answer(partial(work, shared, job))) for job in jobs)
    if _is_dask(executor):
        return _on_dask(work, shared, jobs, executor)
    return _on_pool(work, shared, jobs, executor)


def _is_dask(executor: object) -> bool:
    distributed = sys.modules.get("distributed")
    return distributed is not None and isinstance(executor, distributed.Client)


def _on_dask(
    work: Callable[[Shared, Job], Answer], shared: Shared, jobs: Sequence[Job], client: Any
) -> Generator[tuple[Job, Answer | Exception], None, None]:
    from distributed import as_completed

    # In a list, so that a shared tuple or dict is not scattered item by item.
    (scattered,) = client.scatter([shared], broadcast=True, hash=False)
    futures: dict[Any, Job] = {}
    try:
        for job in jobs:
            futures[client.submit(work, scattered, job, pure=False)] = job
        for future in as_completed(futures, loop=client.loop):
            yield futures[future], _answer(future.result)
    finally:
        client.cancel([*futures, scattered])


def _on_pool(
    work: Callable[[Shared, Job], Answer], shared: Shared, jobs: Sequence[Job], pool: Executor
) -> Generator[tuple[Job, Answer | Exception], None, None]:
    futures: dict[Future[Answer], Job] = {}
    try:
        for job in jobs:
            try:
                futures[pool.submit(work, shared, job)] = job
            except RuntimeError as error:  # The pool broke or was shut down.
                yield job, error
        for future in as_completed(futures):
            yield futures[future], _answer(future.result)
    finally:
        for future in futures:
            future.cancel()


def _answer(result: Callable[[], Answer]) -> Answer | Exception:
    try:
        return result()
    except Exception as error:
        return error
