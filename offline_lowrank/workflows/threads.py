"""Keeping thread pools from fighting over the cores."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from threading import Event
from typing import TypeVar

from threadpoolctl import threadpool_limits

from offline_lowrank.context import Context

Given = TypeVar("Given", bound=Context)
First = TypeVar("First")
Second = TypeVar("Second")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy, SciPy and torch each have a pool that spins while idle. Taking turns, they run several times slower."""
    with threadpool_limits(1, user_api="blas"):
        yield


def side_by_side(
    first: Callable[[Given], First], second: Callable[[Given], Second], context: Given
) -> tuple[First, Second]:
    """Two fits with half of torch's threads each, since a small network gains little from more.

    The second reports no progress while the first runs, and stops at its next step if the first fails.
    """
    import torch

    if (threads := torch.get_num_threads()) == 1:
        return first(context), second(context)
    finished, stopped = Event(), Event()

    def progress(stage: str, done: int, total: int) -> None:
        if stopped.is_set():
            raise CancelledError
        if finished.is_set():
            context.progress(stage, done, total)

    torch.set_num_threads(threads // 2)
    with ThreadPoolExecutor(1) as pool:
        try:
            other = pool.submit(second, replace(context, progress=progress))
            found = first(context)
            finished.set()
            return found, other.result()
        finally:
            stopped.set()
            torch.set_num_threads(threads)
