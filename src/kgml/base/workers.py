"""Where independent tasks run: here, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from pydantic import Field

from kgml.base.errors import DataError, UsageError
from kgml.base.settings import Settings

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

# A small task cannot keep several cores busy, so tasks run abreast, as long as their tables are this small in all.
_CELLS_AT_ONCE = 20_000_000


class Workers(Settings):
    """Each field is the flag of the same name. None of them changes what is computed."""

    jobs: int | None = Field(default=None, ge=1)
    device: str | None = Field(default=None, pattern=r"^(cpu|cuda(:\d+)?)$")
    scheduler: str | None = None

    @property
    def threads(self) -> int:
        """On this machine, for all tasks together."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(self.jobs or int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or cores), cores)

    def chosen_device(self) -> str:
        """The device asked for; else a GPU if torch can use one, which is only asked where there is a driver."""
        if self.device == "cpu" or self.scheduler:
            return self.device or "cpu"
        from shutil import which

        if self.device is None and not which("nvidia-smi"):
            return "cpu"
        import torch

        if torch.cuda.is_available():
            return self.device or "cuda"
        if self.device:
            raise UsageError("--device cuda needs a GPU and a CUDA build of torch. Use --device cpu.")
        return "cpu"

    def map(
        self,
        function: Callable[[Shared, Task, int], Result],
        shared: Shared,
        tasks: Sequence[Task],
        cells: int,
    ) -> Iterator[Result]:
        """`function(shared, task, threads)` for each task, in order. A task's table has `cells` values."""
        if self.scheduler is None:
            abreast = min(self.threads, len(tasks), _CELLS_AT_ONCE // max(cells, 1)) or 1
            yield from _here(partial(function, shared), tasks, abreast, self.threads // abreast)
            return
        with self._client() as client:
            # Submitted and not scattered, so that the scheduler can make it again when a worker dies.
            held = client.submit(_Boxed(shared).open, pure=False)
            futures = [client.submit(_Boxed((function, task)).call, held, pure=False) for task in tasks]
            while futures:
                yield futures.pop(0).result()

    def _client(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError('--scheduler needs Dask. Install kgml with its "cluster" extra.') from None
        try:
            return Client(self.scheduler, timeout=10, set_as_default=False)
        except OSError as error:
            raise DataError(f"No Dask scheduler answers at {self.scheduler}.") from error


def _here(
    function: Callable[[Task, int], Result], tasks: Sequence[Task], abreast: int, threads: int
) -> Iterator[Result]:
    from threadpoolctl import threadpool_limits

    def limited(task: Task) -> Result:
        # OpenMP's limit belongs to a thread.
        with threadpool_limits(threads):
            return function(task, threads)

    if abreast == 1:
        yield from map(limited, tasks)
        return
    with threadpool_limits(threads), ThreadPoolExecutor(abreast) as pool:
        yield from pool.map(limited, tasks)


class _Boxed:
    """Keeps Dask from looking inside dataclasses and tuples for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value

    def call(self, shared: Any) -> Any:
        function, task = self.value
        return function(shared, task, 1)
