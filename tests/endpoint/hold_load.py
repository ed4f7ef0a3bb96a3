"""Holds load on a real Triton while versions load and deltas arrive. Checks every reply against the
oracle, and the server's memory.

PYTHONPATH=build/python:tools python tests/endpoint/hold_load.py [--seconds 600] [--rate 200]
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from clients import KEYS, Client, bits, eventually, oracle, ranker, ranker_request, write_delta
from serving.triton import Triton, parameters

NAME, ROWS, CLIENTS, BURST = "ranker", 100_000, 8, 4
CONFIG = "instance_group { kind: KIND_CPU count: 2 }\n" + parameters(device="cpu", threads=1)


class History:
    """The models that the server has had. A reply may come from any between the last that was
    confirmed before its request, and the last that was published before it arrived."""

    def __init__(self, model):
        self.states, self.confirmed = [(1, model)], 0

    def confirm(self):
        self.confirmed = len(self.states) - 1
        if self.confirmed >= 64:
            self.states[self.confirmed - 64] = None

    def explains(self, first, version, request, reply):
        models = [model for own, model in self.states[first:] if own == version]
        return any(bits(oracle(model, **request)) == bits(reply) for model in models)


def send(triton, history, number, end, pause):
    """All clients send at the same moments, so that requests are joined even at a low rate."""
    rng, counts = np.random.default_rng(number), Counter()
    with Client(triton, ("http", "grpc")[number % 2]) as client:
        while time.monotonic() < end:
            # A delta changes the first rows, so each one changes most replies.
            requests = [ranker_request(rng, rows=rng.choice([50, ROWS])) for _ in range(BURST)]
            time.sleep(pause - time.monotonic() % pause)
            for request in requests:
                is_bad = len(request["values"]) and rng.random() < 0.05
                request["values"][: int(is_bad)] = -7
                first, reply = history.confirmed, client.infer(NAME, request)
                if is_bad:
                    assert "is -7" in str(reply), reply
                else:
                    assert history.explains(first, client.version, request, reply)
                counts["refused" if is_bad else "answered"] += 1
    return counts


def load_version(triton, history):
    version = history.states[-1][0] + 1
    history.states.append((version, ranker(version, ROWS)))
    triton.save(NAME, history.states[-1][1], version=version)
    triton.load(NAME)
    shutil.rmtree(triton.models / NAME / str(version - 1))


def send_delta(triton, history, number):
    version, model = history.states[-1]
    labels = {"model": NAME, "version": str(version), "outcome": "applied"}
    (before,) = triton.counts("qrt_deltas_total", **labels)
    staged = triton.models.parent / f"{number}.safetensors"
    history.states.append((version, write_delta(model, KEYS[number % 3], staged, number)))
    directory = triton.models / NAME / str(version) / "deltas"
    directory.mkdir(exist_ok=True)
    staged.rename(directory / staged.name)
    eventually(lambda: triton.counts("qrt_deltas_total", **labels) == [before + 1])


def hold_load(triton, seconds, rate, change_seconds):
    """Gives counts of what happened, and samples of the server's resident bytes."""
    history, counts, memory = History(ranker(1, ROWS)), Counter(), []
    triton.save(NAME, history.states[0][1], CONFIG)
    triton.load(NAME)
    end = time.monotonic() + seconds
    with ThreadPoolExecutor(CLIENTS) as pool:
        pause = CLIENTS * BURST / rate
        clients = [pool.submit(send, triton, history, i, end, pause) for i in range(CLIENTS)]
        while time.monotonic() < end and not any(client.done() for client in clients):
            if len(history.states) % 4:
                send_delta(triton, history, len(history.states))
                counts["deltas"] += 1
            else:
                statistics = triton.statistics(NAME)
                counts["runs saved"] += (
                    statistics["inference_count"] - statistics["execution_count"]
                )
                load_version(triton, history)
                counts["versions"] += 1
            history.confirm()
            time.sleep(change_seconds)
            memory.append(triton.resident_bytes())
        return sum((client.result() for client in clients), counts), memory


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=200, help="the most requests a second")
    parser.add_argument("--change-seconds", type=float, default=1, help="between updates")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, Triton(Path(directory)) as server:
        counts, memory = hold_load(server, options.seconds, options.rate, options.change_seconds)
    fifths = [np.median(part) / 2**20 for part in np.array_split(memory, 5)]
    print(dict(counts), "\nResident MiB in each fifth:", *(f"{size:.1f}" for size in fifths))
    if options.seconds >= 300 and fifths[4] > 1.05 * fifths[1]:
        raise SystemExit("the server's memory has grown by more than 5%")
