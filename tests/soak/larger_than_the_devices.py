"""Pools a group four times the size of all OpenCL devices' memory, and compares it with the oracle.

    POCL_MEMORY_LIMIT=1 POCL_DEVICES="pthread pthread" python tests/soak/larger_than_the_devices.py

With those two devices of 1 GiB it needs 10 GiB of host memory.
"""

import json
import os
import sys
import tempfile

import numpy as np

import qrt

TABLES, DIM, BATCH, TIMES = 24, 120, 512, 4
ROW_BYTES = DIM + 8  # With a float32 scale and bias.
DEFAULT_SHARE = 0.85


def random_table(rng: np.random.Generator, rows: int) -> qrt.Table:
    packed = rng.integers(0, 2**64, (rows, ROW_BYTES // 8), np.uint64)
    packed.view(np.float32)[:, -2:] = rng.standard_normal((rows, 2), np.float32)
    return qrt.Table.from_packed(packed.view(np.uint8), bits=8)


def main() -> int:
    with tempfile.NamedTemporaryFile("w") as profile:
        # Otherwise "auto" rightly prefers the CPU to a driver that runs on the CPU.
        json.dump({"cpu": {"values_per_second": 1e6}}, profile)
        profile.flush()
        os.environ["QRT_PROFILE"] = profile.name
        gpus = qrt.devices()[2:]
    memory = sum(qrt.device_health(gpu).table_budget for gpu in gpus) / DEFAULT_SHARE
    rows = int(TIMES * memory / TABLES / ROW_BYTES) + 1
    rng = np.random.default_rng(1)
    group = qrt.TableGroup(random_table(rng, rows) for _ in range(TABLES))
    print(f"tables {sum(t.nbytes for t in group.tables) / 2**30:.2f} GiB,", end=" ")
    print(f"devices {memory / 2**30:.2f} GiB")

    lengths = rng.integers(0, np.repeat(rng.integers(2, 100, TABLES), BATCH))
    indices = rng.integers(0, rows, lengths.sum())
    got = np.asarray(group(indices, lengths=lengths, mode="sum"))
    reason = qrt.last_placement().reason
    want = np.asarray(group(indices, lengths=lengths, mode="sum", device="reference"))
    print(group.plan(), reason, sep="\n")
    health = [qrt.device_health(gpu) for gpu in gpus]
    used = "spread" in reason and all(each.table_bytes and not each.fallbacks for each in health)
    same = got.tobytes() == want.tobytes()
    print(f"{len(indices)} lookups; every device took part: {used}; the oracle's bits: {same}")
    return 0 if used and same else 1


if __name__ == "__main__":
    sys.exit(main())
