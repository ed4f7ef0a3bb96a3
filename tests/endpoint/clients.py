"""NVIDIA's client over either protocol, a small ranker, and the oracle's replies."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import qrt

KEYS, ROWS, DIM = ("user", "item", "tag"), 2000, 16

# Requests that are sent together then reach the batcher together.
WAIT = "dynamic_batching { max_queue_delay_microseconds: 400000 }\n"


class Client:
    """For one thread."""

    def __init__(self, server, protocol):
        self.api = getattr(tritonclient, protocol)
        self.client = self.api.InferenceServerClient(getattr(server, protocol))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def infer(self, name, inputs, outputs=()):
        """The outputs by name, or the error. Sets `version` to the one that answered."""
        tensors = []
        for key, array in inputs.items():
            tensors.append(self.api.InferInput(key, array.shape, np_to_triton_dtype(array.dtype)))
            tensors[-1].set_data_from_numpy(array)
        wanted = [self.api.InferRequestedOutput(key) for key in outputs]
        try:
            result = self.client.infer(name, tensors, outputs=wanted or None)
        except InferenceServerException as error:
            return error
        is_grpc = self.api is tritonclient.grpc
        header = result.get_response(as_json=True) if is_grpc else result.get_response()
        self.version = int(header["model_version"])
        return {output["name"]: result.as_numpy(output["name"]) for output in header["outputs"]}


def infer(server, protocol, name, inputs, outputs=()):
    with Client(server, protocol) as client:
        return client.infer(name, inputs, outputs)


def infer_together(server, protocol, name, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda inputs: infer(server, protocol, name, inputs), requests))


def leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [np.asarray(value)]


def oracle(model, *arguments, **named):
    outputs = leaves(model(*arguments, **named, device="reference"))
    return dict(zip(model.outputs, outputs, strict=True))


def bits(outputs):
    assert isinstance(outputs, dict), outputs
    return {name: (x.dtype, x.shape, x.tobytes()) for name, x in outputs.items()}


def eventually(condition, seconds=30):
    """Counts reach the endpoint just after the reply, and deltas at the next poll."""
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def ranker(seed=0, rows=ROWS, **lookup):
    """Takes TorchRec's layout, and has static codes. Inputs beyond 4 saturate."""
    rng, graph = np.random.default_rng(seed), qrt.Graph()
    graph.add_size("batch", 4)
    graph.add_size("ids", 24)
    dense = graph.add_input("dense", "float32", "batch, 8")
    values = graph.add_input("values", "int64", "ids")
    lengths = graph.add_input("lengths", "int32", f"{len(KEYS)} * batch")
    tables = []
    for key in KEYS:
        table = qrt.Table.quantize(rng.standard_normal((rows, DIM), np.float32), method="minmax")
        tables.append(graph.add_table(key, table.with_lookup(**lookup) if lookup else table))
    bags = {"mode": "sum", "bounds": "lengths"}
    pooled = graph.add_node("embedding_bag", [values, lengths, None, *tables], bags)
    codes = graph.add_node(
        "quantize", [dense], name="dense_codes", dtype="uint8", scale=1 / 32, zero_point=128
    )
    joined = graph.add_node("cat", [graph.add_node("dequantize", [codes]), pooled], {"axis": 1})
    graph.add_output("scores", graph.add_node("softmax", [joined], {"axis": 1}))
    graph.add_output("total", graph.add_node("sum", [joined], {"axes": [1]}))
    return qrt.Model(graph)


def ranker_request(rng, batch=None, rows=ROWS):
    batch = rng.integers(1, 9) if batch is None else batch
    lengths = rng.integers(0, 6, len(KEYS) * batch, dtype=np.int32)
    return {
        "dense": rng.uniform(-3, 3, (batch, 8)).astype(np.float32),
        "values": rng.integers(0, rows, lengths.sum()),
        "lengths": lengths,
    }


def write_delta(model, key, path, seed=0):
    """Gives the model that the delta leads to."""
    rows = np.random.default_rng(seed).standard_normal((50, DIM), np.float32)
    table = model.tables[key].with_rows(np.arange(50), rows)
    qrt.Delta.between(model.tables[key], table, key).save(path)
    return model.with_table(key, table)
