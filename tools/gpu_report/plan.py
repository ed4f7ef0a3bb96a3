"""The steps of the report, in order. Their shares add up to about its default time limit."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from .runner import Step

ROOT = Path(__file__).resolve().parents[2]
PYTHON = os.environ.get("PYTHON", sys.executable)
PEERS = (PYTHON, str(ROOT / "tools" / "peers"), "--quick")
# The loader then finds no driver, so a broken one cannot spoil a step on the processor.
NO_OPENCL = {"OCL_ICD_VENDORS": os.devnull}
TORCH_CUDA = """\
import torch
print(torch.__version__, "with CUDA", torch.version.cuda)
for i in range(torch.cuda.device_count()): print(torch.cuda.get_device_properties(i))"""

# The plan is made from the outputs of these two.
DEVICES = Step("devices", 15, [["qrt", "devices"]])
OPS = Step(
    "ops",
    10,
    [["qconform", "--device", "reference", "--small", "--cases", "1"]],
    results="ops.txt",
    environment=NO_OPENCL,
)


@dataclass
class Device:
    """On a device that is no GPU the run only tries out the steps, so its cases are small."""

    name: str
    is_gpu: bool


def qbench(name: str, seconds: float, arguments: str) -> Step:
    """Its results go to NAME.json. The oracle is too slow for cases that fill a GPU."""
    command = ["qbench", *shlex.split(arguments), "--check-on-cpu", "--json"]
    return Step(name, seconds, [command], results=f"{name}.json")


def machine() -> Iterator[Step]:
    """These run whether or not OpenCL works."""
    yield Step("machine", 2, [[sys.executable, "-m", "gpu_report.inventory"]])
    for command, seconds in ("lscpu", 1), ("nvidia-smi", 3), ("clinfo", 4):
        if shutil.which(command):
            yield Step(f"machine-{command}", seconds, [[command]])
    # This also reads PyTorch from the disk, which would otherwise be charged to a peer's step.
    yield Step("machine-torch", 10, [[PYTHON, "-c", TORCH_CUDA]])


def conformance(op_listing: str, device: Device | None) -> Iterator[Step]:
    """Each op has its own process, so that they compile side by side, and a crash costs one op."""
    rows = re.findall(r"^(\w+) +(\w+) +1 ", op_listing, re.MULTILINE)
    # Ops on tables have the most programs to compile, so each of their dtypes goes apart.
    on_tables = {op for op, dtype in rows if dtype == "uint2"}
    parts = dict.fromkeys(
        (op, "--dtype", dtype) if op in on_tables else (op,) for op, dtype in rows
    )
    commands = [["qconform", *part] for part in parts]
    if device and not device.is_gpu:
        commands = [[*command, "--small", "--cases", "1"] for command in commands[:2]]
    if device:
        yield Step("qconform-opencl", 80, [[*each, "--device", device.name] for each in commands])
    yield Step("qconform-cpu", 20, commands, environment=NO_OPENCL)


def kernels(device: Device) -> Iterator[Step]:
    """Each is timed beside the limit that the device's memory sets."""
    table_bits, batch, images, side = (
        (1 << 32, 65536, 256, 4096) if device.is_gpu else (1 << 23, 256, 1, 256)
    )
    on_device = f"--device {device.name} --resident --time 200"
    for bits, dim in product((8, 4, 2), (32, 128, 512)):
        table = f"--bits {bits} --dim {dim} --rows {table_bits // bits // dim}"
        bags = f"--batch {batch * 128 // max(dim, 128)} --bag 20 --distribution uniform"
        arguments = f"embedding_bag {on_device} {table} {bags} --index-dtype int32"
        yield qbench(f"bags-{bits}-{dim}", 5, arguments)
    for bits in 8, 4:
        table = f"--bits {bits} --dim 128 --rows {table_bits // bits // 64}"
        yield qbench(f"search-{bits}", 8, f"search {on_device} {table} --batch 1 --outputs 100")
    for shape in f"{images}x256x56x56", f"{images * 4}x3x224x224":
        yield qbench(f"norm-{shape}", 5, f"batch_norm {on_device} --dtype uint8 --shape {shape}")
    linear = f"linear {on_device} --no-limits --shape {4 * side}x{side} --outputs {side}"
    yield qbench("linear-uint8", 7, f"{linear} --dtype uint8 --trace linear-trace.json")
    yield qbench("linear-float32", 9, f"{linear} --dtype float32")
    size = "--rows 40000000 --batch 16384" if device.is_gpu else "--rows 10000 --batch 64"
    mlperf = f"embedding_bag --workload mlperf --bits 4 {size} --index-dtype int32 --no-limits"
    for name, where in ("cpu", "cpu"), ("opencl", device.name):
        yield qbench(f"mlperf-{name}", 20, f"{mlperf} --device {where} --resident-output")


def gpu_peers(device: Device) -> Iterator[Step]:
    """Those that use torch.compile have more time."""
    family = ["gpu", "--opencl", device.name, "--torch-device", "cuda" if device.is_gpu else "cpu"]
    for op, seconds in (
        ("embedding_bag", 24),
        ("batch_norm", 16),
        ("linear", 7),
        ("dynamic_linear", 14),
        ("linear_4bit", 8),
        ("attention", 8),
        ("search", 9),
        ("row_updates", 8),
    ):
        options = ["--only", rf"^{op}\b", "--json", f"peers-{op}.json"]
        yield Step(f"peers-{op}", seconds, [[*PEERS, *family, *options]])


def placement(device: Device) -> Iterator[Step]:
    """Sweeps before and after calibrating. These come last on the device, so that the steps before
    them measure the default tunables."""

    def sweep(name: str) -> Step:
        options = f"--device {device.name} --time {20 if device.is_gpu else 1} --svg {name}.svg"
        return qbench(name, 14, f"--sweep {options}")

    yield sweep("sweep-default")
    for op in "embedding_bag", "batch_norm", "linear":
        yield Step(f"calibrate-{op}", 10, [["qbench", "--calibrate", op, "--device", device.name]])
    yield sweep("sweep-calibrated")


def hand_off(device: str, work: Path) -> Iterator[Step]:
    """A pack has the example built, if the machine that made it had nvcc."""
    if not shutil.which("cuda_handoff"):
        source, include = ROOT / "tools/examples/cuda_handoff.cu", ROOT / "host/include"
        libraries = [
            f"-L{ROOT / 'build/lib'}",
            "-l:libqrt.so.0",
            f"-Xlinker=-rpath={ROOT}/build/lib",
        ]
        command = ["nvcc", str(source), f"-I{include}", *libraries, f"-o={work}/bin/cuda_handoff"]
        yield Step("handoff-build", 10, [command])
    weights, table = (shlex.quote(str(work / name)) for name in ("weights.npy", "table"))
    script = (
        f"demo_weights {weights} && qrt quantize {weights} -o {table} --device cpu && "
        f"cuda_handoff {table} {shlex.quote(device)}"
    )
    yield Step("handoff", 5, [["sh", "-c", script]])


def cpu_peers() -> Iterator[Step]:
    """They need PyTorch alone, and run on one thread and on all."""
    for family, seconds, only in (
        ("bags", 14, "^(1 MB|1 GB, 4 bits).*dim 64"),
        ("batch_norm", 7, ""),
        ("dense", 14, ""),
        ("models", 15, "^two_tower|^mobilenet_v3"),
    ):
        command = [*PEERS, family, "--only", only, "--json", f"cpu-{family}.json"]
        yield Step(f"cpu-{family}", seconds, [command], environment=NO_OPENCL)


def steps(device: Device | None, op_listing: str, work: Path) -> list[Step]:
    """`op_listing` is the output of OPS."""
    found = [*machine(), *conformance(op_listing, device)]
    if device:
        found += [*kernels(device), *gpu_peers(device)]
    if device and device.is_gpu and Path("/dev/nvidiactl").exists():
        found += hand_off(device.name, work)
    return [*found, *(placement(device) if device else ()), *cpu_peers()]
