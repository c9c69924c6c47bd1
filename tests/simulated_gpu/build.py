"""Builds the simulator's libraries, each only once, in a folder that is named after a hash of these sources.

The driver runs this file on a PTX module that it has not met before: build.py MODULE.ptx LIBRARY.so
"""

import fcntl
import hashlib
import json
import mmap
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from ptx.translate import translate

SOURCES = Path(__file__).resolve().parent
BUILDS = SOURCES.parents[1] / "target" / "simulated-gpu"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def compile_library(library: Path, *arguments: str | Path, source: str | None = None) -> None:
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-shared", "-fPIC", f"-I{SOURCES}", f"-o{library}"]
    if subprocess.run([*command, *arguments], input=source, text=True).returncode != 0:
        sys.exit("simulated GPU: the C++ compiler failed")


def once(library: Path, make: Callable[[Path], None]) -> Path:
    """Makes a library unless it exists. Other processes wait for it, and never see half of it."""
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                make(library.with_suffix(".partial"))
                library.with_suffix(".partial").rename(library)
    return library


def define(name: str, path: Path) -> str:
    return f"-D{name}={json.dumps(str(path), ensure_ascii=False)}"


def driver() -> Path:
    """`libcuda.so`. It is not also `libcuda.so.1`, so libraries that use CUDA's runtime do not find it."""
    files = sorted(path for path in SOURCES.rglob("*") if path.suffix in (".cpp", ".h", ".py"))
    cache = BUILDS / digest([(path, path.read_bytes()) for path in files if not path.name.startswith("test_")])
    # cudarc loads and unloads the library to see whether it is present.
    options = ["-O2", "-Wall", "-Wl,-z,nodelete", "-Wl,-Bsymbolic", define("SOURCES", SOURCES), define("CACHE", cache)]
    # As one unit, the standard headers are compiled only once.
    unit = "".join(f'#include "driver/{path.name}"\n' for path in sorted(SOURCES.glob("driver/*.cpp")))
    return once(cache / "libcuda.so", lambda out: compile_library(out, *options, "-xc++", "-", source=unit))


def xgboost_shim(driver: Path, real: Path) -> Path:
    """The stand-in for a CUDA build of XGBoost, around the library `real`."""

    def make(out: Path) -> None:
        with real.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            version = ["-DHAS_SET_PARAMS"] * (contents.find(b"XGBoosterSetParams\0") >= 0)
        # The linker records a library by its own name. This empty one has the real library's path for a name.
        stub = out.with_suffix(".stub")
        compile_library(stub, "-Xlinker", f"-soname={real}", "-xc++", "-", source="")
        libraries = ["-Wl,--no-as-needed", str(stub), f"-L{driver.parent}", "-lcuda", "-ldl"]
        compile_library(out, "-Wall", define("REAL_LIBRARY", real), *version, SOURCES / "xgboost.cpp", *libraries)

    return once(driver.parent / f"xgboost-{digest(real, real.stat().st_mtime_ns)}.so", make)


def module(ptx: Path, library: Path) -> None:
    def make(out: Path) -> None:
        try:
            source = translate(ptx.read_text())
        except ValueError as error:
            sys.exit(f"simulated GPU: {error}")
        exact = ["-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno"]
        compile_library(out, "-O1", "-w", "-Wfatal-errors", *exact, "-xc++", "-", source=source)

    once(library, make)


if __name__ == "__main__":
    module(*map(Path, sys.argv[1:]))
