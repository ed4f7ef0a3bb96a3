"""Prints what this machine has for running GPU code, which matters most when OpenCL is missing."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable
from glob import glob
from importlib.metadata import distributions
from pathlib import Path

GPU_LIBRARY = re.compile(r"lib(cuda\.|nvidia-|nvrtc|OpenCL|amd|hsa-|igdrcl|pocl)")
PACKAGES = ("torch", "triton", "numpy", "onnxruntime", "fbgemm_gpu", "transformers")
COMMANDS = ("nvidia-smi", "nvcc", "ptxas", "clang", "gcc", "g++")
DEVICE_FILES = ("/dev/nvidia*", "/dev/kfd", "/dev/dri/*", "/dev/dxg")
SETTINGS = ("OCL_ICD_VENDORS", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "PYTHON")


def show(title: str, lines: Iterable[object]) -> None:
    """A list under its title."""
    print(f"{title}:", *(list(lines) or ["none"]), sep="\n  ")


def libraries() -> list[str]:
    """Those that the loader knows, and those in the folders of LD_LIBRARY_PATH."""
    known = subprocess.getoutput("PATH=$PATH:/sbin ldconfig -p")
    paths = re.findall(r"=> (.*)", known)
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        paths += map(str, Path(folder).glob("lib*.so*"))
    return sorted({os.path.realpath(path) for path in paths if GPU_LIBRARY.match(Path(path).name)})


def registered_drivers() -> list[str]:
    """The files that tell the OpenCL loader of a driver."""
    folders = {"/etc/OpenCL/vendors", os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors"}
    files = [file for folder in sorted(folders) for file in Path(folder).glob("*.icd")]
    return [f"{file}: {file.read_text().strip()}" for file in files]


def main() -> None:
    """Loads no driver, so it cannot hang in one."""
    system = platform.freedesktop_os_release().get("PRETTY_NAME")
    show("System", [system, platform.platform(), f"Python {platform.python_version()}"])
    show("Memory", Path("/proc/meminfo").read_text().splitlines()[:3])
    show(
        "Packages", [f"{d.name} {d.version}" for name in PACKAGES for d in distributions(name=name)]
    )
    show("Commands", filter(None, map(shutil.which, COMMANDS)))
    show("Device files", [path for pattern in DEVICE_FILES for path in sorted(glob(pattern))])
    show("Registered OpenCL drivers", registered_drivers())
    show("Libraries", libraries())
    show("Environment", [f"{name}={os.environ[name]}" for name in SETTINGS if name in os.environ])


if __name__ == "__main__":
    main()
