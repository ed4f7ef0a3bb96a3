"""Writes small files of each kind that qrt reads into a directory, for fuzz_file to start from."""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

directory = Path(sys.argv[1])
values = np.arange(24).reshape(2, 3, 4)
for version, (dtype, order) in enumerate([("<f4", "C"), (">f8", "F"), (">f2", "F")], 1):
    with (directory / f"{version}.npy").open("wb") as file:
        np.lib.format.write_array(file, values.astype(dtype, order), (version, 0))
tensors = {"a": values.astype("f2"), "b": values[0, 0] > 1, "c": values[:0].astype("i2")}
save_file(tensors, directory / "foreign.safetensors", {"format": "pt"})
(directory / "index.json").write_text(json.dumps({"weight_map": {"items": "shard"}}))
