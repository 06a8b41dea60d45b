"""Builds check_kernels.cpp for this processor and for those that must be emulated."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from wildmatch import _core

ROOT = Path(__file__).parents[2]


def build_in(build, *options):
    if not shutil.which("cmake"):
        pytest.skip("needs cmake")
    configure = ["-DCMAKE_BUILD_TYPE=Release", "-DWILDMATCH_WERROR=ON", *options]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *configure], check=True)
    subprocess.run(["cmake", "--build", build, "--parallel", "2"], check=True)
    return build / "check_kernels"


def passing_kernels(build, *options, emulator=()):
    return subprocess.check_output([*emulator, build_in(build, *options)], text=True).split()


def test_this_processor(tmp_path):
    assert passing_kernels(tmp_path) == _core.instruction_sets()


@pytest.mark.release
@pytest.mark.parametrize(
    ("compiler", "system"), [("clang++", "Linux"), ("x86_64-w64-mingw32-g++-posix", "Windows")]
)
def test_other_compilers(tmp_path, compiler, system):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    options = f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_SYSTEM_NAME={system}"
    built = build_in(tmp_path, *options, f"-DCMAKE_SYSTEM_PROCESSOR={platform.machine()}")
    if system == "Windows":
        assert built.with_suffix(".exe").read_bytes().startswith(b"MZ")
    else:
        assert subprocess.check_output(built, text=True).split() == _core.instruction_sets()


@pytest.mark.release
def test_avx512_through_simde(tmp_path):
    if not Path("/usr/include/simde").is_dir():
        pytest.skip("needs Debian's libsimde-dev")
    assert passing_kernels(tmp_path, "-DWILDMATCH_SIMDE=ON") == ["avx512_vnni", "portable"]


@pytest.mark.release
def test_neon_under_qemu(tmp_path):
    if not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")):
        pytest.skip("needs Debian's g++-aarch64-linux-gnu and qemu-user")
    options = [
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
        "-DCMAKE_EXE_LINKER_FLAGS=-static",
    ]
    emulator = ["qemu-aarch64", "-cpu"]
    assert passing_kernels(tmp_path, *options, emulator=[*emulator, "max"]) == ["neon", "portable"]
    assert passing_kernels(tmp_path, *options, emulator=[*emulator, "cortex-a53"]) == ["portable"]
