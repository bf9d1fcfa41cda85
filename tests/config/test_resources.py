import pytest

from undup.config import resources
from undup.config.resources import MIN_MEMORY_BYTES, Resources, parse_size
from undup.engine.memory_plan import (
    BASELINE_MEMORY_BYTES,
    MIN_TASK_MEMORY_BYTES,
    compute_memory_plan,
)
from undup.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected_bytes"),
    [("4GB", 4 * 10**9), (" 1.5 GiB", 3 << 29), ("800m", 8 * 10**8), (".5T", 5 * 10**11), (7, 7)],
)
def test_parse_size_converts_units_to_bytes(text, expected_bytes):
    assert parse_size(text) == expected_bytes


@pytest.mark.parametrize(
    "invalid_setting",
    [
        *({"memory": memory} for memory in ["lots", "4", "-1GB", "1,5GB", "100MB", True]),
        *({"workers": workers} for workers in [0, 1.5, "2"]),
        {"engine": "spark"},
    ],
)
def test_invalid_resource_error_names_the_option(invalid_setting):
    with pytest.raises(InputError, match=f"--{next(iter(invalid_setting))}"):
        Resources(**invalid_setting)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/job",
            {
                "pod/memory.max": "900000000",
                "pod/job/memory.max": "max",
                "pod/cpu.max": "max 100000",
                "pod/job/cpu.max": "50000 100000",
            },
        ),
        (
            "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
            {
                "memory/memory.limit_in_bytes": "900000000",
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
        (
            "0::/slice/job",
            {
                "slice/memory.high": "900000000",
                "slice/job/memory.high": "max",
                "slice/job/memory.max": "2000000000",
                "slice/job/cpu.max": "50000 100000",
            },
        ),
    ],
    ids=["version 2", "version 1", "memory.high of a parent"],
)
def test_default_resources_respect_cgroup_limits(tmp_path, monkeypatch, membership, files):
    for name, content in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    assert (Resources().memory_limit_bytes, resources.get_available_core_count()) == (
        600_000_000,
        1,
    )


@pytest.mark.parametrize("limit_bytes", [MIN_MEMORY_BYTES, 10**9, 10**12])
@pytest.mark.parametrize("max_workers", [1, 7, 256])
def test_memory_plan_fits_the_limit_by_reducing_workers(limit_bytes, max_workers):
    plan = compute_memory_plan(limit_bytes, max_workers)
    assert 1 <= plan.worker_count <= max_workers
    assert (
        MIN_TASK_MEMORY_BYTES
        <= plan.task_memory_bytes
        <= (limit_bytes - BASELINE_MEMORY_BYTES) / plan.worker_count
    )


@pytest.mark.parametrize("limit_bytes", [MIN_MEMORY_BYTES, 2 * 10**9, 10**12])
def test_task_memory_is_independent_of_workers(limit_bytes):
    plans = [compute_memory_plan(limit_bytes, worker_count) for worker_count in (1, 7, 256)]
    assert len({plan.task_memory_bytes for plan in plans}) == 1
