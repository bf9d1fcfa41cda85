"""The workers, memory and storage that a run may use. They never affect its result."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from undup.errors import InputError

ENGINES = ("local", "ray")
MIN_MEMORY_BYTES = 500 * 10**6
DEFAULT_MEMORY_FRACTION = 2 / 3
"""A fraction of total memory rather than free memory, so that a rerun gets the same limit."""

_SIZE_PREFIXES = "kmgtp"
_SIZE_PATTERN = re.compile(rf"(\d+\.?\d*|\.\d+) *(?:([{_SIZE_PREFIXES}])(i?))?b?")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Resources:
    """None selects the default. `memory` is bytes, or text such as "4GB"."""

    workers: int | None = None
    memory: int | str | None = None
    work_dir: str | os.PathLike[str] | None = None
    engine: str = "local"

    def __post_init__(self) -> None:
        if self.workers is not None and (type(self.workers) is not int or self.workers < 1):
            raise InputError(f"--workers must be a whole number, 1 or more, not {self.workers!r}.")
        if self.engine not in ENGINES:
            raise InputError(f"--engine must be {' or '.join(ENGINES)}, not {self.engine!r}.")
        if self.memory is not None and self.memory_limit_bytes < MIN_MEMORY_BYTES:
            raise InputError(
                f"--memory is {format_size(self.memory_limit_bytes)}, and a run needs at least "
                f"{format_size(MIN_MEMORY_BYTES)}. Give a size with its unit, such as 4GB."
            )

    @property
    def memory_limit_bytes(self) -> int:
        """The maximum resident memory of the whole process."""
        if self.memory is None:
            return max(MIN_MEMORY_BYTES, int(get_machine_memory_bytes() * DEFAULT_MEMORY_FRACTION))
        return parse_size(self.memory)


def parse_size(size: int | str) -> int:
    """Convert `size` to bytes. GB and G are powers of 1,000, and GiB of 1,024."""
    match = _SIZE_PATTERN.fullmatch(str(size).strip().lower())
    if not match:
        raise InputError(f"--memory {size!r} is not a size. Write it like 4GB, 1.5GiB or 800MB.")
    number, prefix, binary_suffix = match.groups()
    power = _SIZE_PREFIXES.index(prefix) + 1 if prefix else 0
    return int(float(number) * (1024 if binary_suffix else 1000) ** power)


def format_size(size: float) -> str:
    """Format `size` bytes with three significant digits and a unit."""
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def get_machine_memory_bytes() -> int:
    """Return physical memory, or the lowest limit of this process's cgroup and its ancestors."""
    limits = [
        *_read_cgroup_values("", "memory.max"),
        *_read_cgroup_values("", "memory.high"),
        *_read_cgroup_values("memory", "memory.limit_in_bytes"),
    ]
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *(int(limit) for limit in limits if limit.isdigit())])


def get_available_core_count() -> int:
    """Count the cores in this process's affinity mask, at most its cgroup's CPU quota."""
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    quotas = [tuple(value.split()) for value in _read_cgroup_values("", "cpu.max")]
    quotas += zip(
        _read_cgroup_values("cpu", "cpu.cfs_quota_us"),
        _read_cgroup_values("cpu", "cpu.cfs_period_us"),
        strict=False,
    )
    core_limits = (
        math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()
    )
    return min([core_count or 1, *core_limits])


def _read_cgroup_values(controller: str, name: str) -> list[str]:
    """Read the file `name` of this process's cgroup and of each ancestor that has it.

    `controller` is a cgroup v1 controller, or the empty string for cgroup v2.
    """
    lines = (
        _CGROUP_MEMBERSHIP_PATH.read_text().splitlines() if _CGROUP_MEMBERSHIP_PATH.exists() else []
    )
    values = []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            group_path = Path(group.lstrip("/"))
            for directory in (group_path, *group_path.parents):
                with suppress(OSError):
                    path = _CGROUP_ROOT / controller / directory / name
                    values.append(path.read_text().strip())
    return values
