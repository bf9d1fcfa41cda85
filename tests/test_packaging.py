import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_wheel_contains_every_source_file_and_a_working_command(tmp_path):
    (wheel_path,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(tmp_path / "site")
        names = set(wheel.namelist())
    files = (path for path in (ROOT / "src/undup").rglob("*.*") if "__pycache__" not in path.parts)
    assert {path.relative_to(ROOT / "src").as_posix() for path in files} <= names
    code = (
        "from importlib.metadata import entry_points\n"
        "entry_points(group='console_scripts')['undup'].load()()"
    )
    process = subprocess.run(
        [sys.executable, "-c", code, "demo", "--help"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stdout.split()[:3]) == (0, ["usage:", "undup", "demo"])
