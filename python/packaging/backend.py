"""Builds the wheel with maturin, and puts the real `probe` binary into it.

maturin packs a module or a program, but not both. A Python script in the binary's place would start
slowly, handle signals in Python's way, and need Python on every node that runs a member.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin

# As pyproject.toml names it.
DATA = Path("python/packaging/data")


@contextmanager
def scripts_folder() -> Iterator[Path]:
    """pip installs the files of this folder beside `python`."""
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        yield DATA / "scripts"
    finally:
        shutil.rmtree(DATA)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if not shutil.which("cargo"):
        sys.exit("Building probe needs Rust (https://rustup.rs). A released wheel needs none.")
    subprocess.run(["bash", "scripts/build-static"], check=True)
    # With the same folder and settings, the module reuses all that the binary was built from.
    target = Path(os.environ.get("CARGO_TARGET_DIR", "target"), "static").absolute()
    os.environ["CARGO_TARGET_DIR"] = str(target)
    for name in "HDF5_DIR", "NETCDF_DIR":
        os.environ.pop(name, None)
    # The wheel's name then tells which C library it needs, and pip refuses an older one.
    os.environ.setdefault("MATURIN_PEP517_ARGS", "--compatibility pypi")
    with scripts_folder() as scripts:
        shutil.copy(target / "release/probe", scripts)
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> str:
    with scripts_folder():
        return str(maturin.build_sdist(sdist_directory, config_settings))
