"""Whether a job can fit in memory, asked before it starts."""

import os
from contextlib import suppress
from pathlib import Path

from kgml.base.errors import UsageError

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroup_limits() -> list[int]:
    """Those of a container or a batch job, and of the groups above it, in either version of cgroups."""
    limits = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for above in (group, *group.parents) if controller in ("", "memory") else ():
            file = "memory.limit_in_bytes" if controller else "memory.max"
            with suppress(OSError, ValueError):
                limits.append(int((_CGROUPS / controller / above / file).read_text()))
    return limits


def memory_limit() -> float:
    """The bytes that this process may use: KGML_MEMORY_GB, else the least of the machine's and its cgroups'."""
    if given := os.environ.get("KGML_MEMORY_GB"):
        try:
            return float(given) * 1e9
        except ValueError:
            raise UsageError(f'KGML_MEMORY_GB should be a number, such as 16, not "{given}".') from None
    import psutil

    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.2g} GB"


def shortage(size: float, purpose: str, advice: str) -> str | None:
    """If `size` bytes cannot fit: "needs about 40 GB for PURPOSE, and this machine has 16 GB: ADVICE"."""
    if size <= (limit := memory_limit()):
        return None
    return f"needs about {_gigabytes(size)} for {purpose}, and this machine has {_gigabytes(limit)}: {advice}"


def require_memory(job: str, size: float, purpose: str, advice: str) -> None:
    if reason := shortage(size, purpose, advice):
        raise UsageError(f"{job} {reason}.")
