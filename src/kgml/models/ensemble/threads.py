"""Independent pieces of work on several threads, with results that do not depend on how many."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)


def serial_algebra() -> AbstractContextManager[object]:
    """Keeps the linear algebra inside each piece to one thread."""
    return _controller().limit(limits=1, user_api="blas")


def mapped(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    if threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
