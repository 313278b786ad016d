"""Run cloche from a fresh clone, with nothing but Python. The first run installs it into .venv.

python dev.py demo [OPTIONS]    forecast a simulated greenhouse
python dev.py test [OPTIONS]    run the tests
"""

import compileall
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# For each command: what it needs installed, and what it runs.
COMMANDS = {
    "demo": (".", ["cloche", "demo"]),
    "test": (".[dev]", ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]),
}


def install_requirement(command: str, requirement: str) -> None:
    """Install `requirement`, unless that was done since pyproject.toml last changed."""
    stamp = VENV / f"installed-for-{command}"
    expected_digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == expected_digest:
        return
    print(f"Installing cloche into {VENV}. This happens once and takes a minute or two.", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement]
    if subprocess.call(pip, cwd=ROOT):
        sys.exit("The installation failed: see pip's message above.")
    stamp.write_text(expected_digest)


def main() -> int:
    if sys.version_info < (3, 15):  # noqa: UP036
        sys.exit("cloche needs Python 3.15 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    command, *options = sys.argv[1:]
    requirement, module = COMMANDS[command]
    install_requirement(command, requirement)
    # pip compiles no bytecode for an editable install, and neither does Python under PYTHONDONTWRITEBYTECODE.
    compileall.compile_dir(ROOT / "src", quiet=1)
    return subprocess.call([PYTHON, "-m", *module, *options], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
