"""The build backend of the wheel: scikit-build-core, followed by auditwheel.

scikit-build-core tags every wheel `linux_*`, which says nothing of the system that it needs.
auditwheel reads the symbol versions that the binaries use, and gives the manylinux tag that fits.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename
from scikit_build_core import build as _scikit_build


def __getattr__(hook: str) -> Any:
    """All hooks but `build_wheel` are those of scikit-build-core."""
    return getattr(_scikit_build, hook)


def _retag(wheel: Path) -> Path:
    """Returns a manylinux copy of `wheel`, or else `wheel`, which at least suits this machine."""
    folder = wheel.parent / "repaired"
    command = [sys.executable, "-m", "auditwheel", "repair", "-w", str(folder), str(wheel)]
    problem = "auditwheel failed"
    if subprocess.run(command, check=False).returncode == 0:
        (repaired,) = folder.glob("*.whl")
        # A libstdc++ that is newer than the system's glibc gives a tag that pip would refuse here.
        if not parse_wheel_filename(repaired.name)[3].isdisjoint(sys_tags()):
            return repaired
        problem = f"this machine could not install {repaired.name}"
    print(f"warning: {wheel.name} has no manylinux tag, because {problem}", file=sys.stderr)
    return wheel


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        name = _scikit_build.build_wheel(folder, config_settings, metadata_directory)
        wheel = _retag(Path(folder, name))
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name
