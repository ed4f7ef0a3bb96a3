"""What holds for every graph, tried on seeded random ones under random rules."""

from collections import Counter

import numpy as np
import pytest
from quantizer_graphs import ROWS, Builder, batches

import qrt

WIDTH = 8


def random_model(random):
    b = Builder()
    values = [b.input("x", WIDTH), b.input("z", WIDTH)]
    indices = b.input("indices", 2, dtype="int64")

    def pick():
        return values[-min(random.geometric(0.5), len(values))]

    def bag():
        rows = qrt.Table.quantize(random.normal(size=(ROWS, WIDTH)), dtype="float32")
        table = b.graph.add_table(f"table{len(values)}", rows)
        return b.op("embedding_bag", indices, None, None, table, mode="mean")

    def halves():
        left, right = (b.op("slice", pick(), axis=1, end=WIDTH // 2) for _ in range(2))
        return b.op("cat", left, right, axis=1)

    def normed_pair():
        wide, narrow = b.linear(pick(), 4, gain=4), b.op("relu", b.linear(pick(), 4, gain=0.5))
        return b.batch_norm(b.op("cat", wide, narrow, axis=1), deviation=np.repeat([4, 0.5], 4))

    makers = [
        lambda: b.linear(pick(), WIDTH),
        lambda: b.linear(b.op("cat", pick(), pick(), axis=1), WIDTH),
        lambda: b.op("add", b.linear(pick(), WIDTH), pick()),
        lambda: b.op("add", pick(), pick()),
        lambda: b.op("mul", pick(), b.constant(random.uniform(0.5, 1, WIDTH))),
        lambda: b.op(random.choice(["relu", "tanh", "sigmoid", "hardswish"]), pick()),
        lambda: b.op("rsub_scalar", pick(), scalar=1),
        lambda: b.op("pad", b.op("slice", pick(), axis=1, begin=1), before=[0, 1], after=[0, 0]),
        lambda: b.batch_norm(pick()),
        halves,
        normed_pair,
        bag,
    ]
    for _ in range(12):
        values.append(makers[random.integers(len(makers))]())
    b.graph.add_output("inner", values[random.integers(len(values))])
    return b.model(values[-1])


def random_rules(random, model):
    ops = sorted(model.op_counts())
    return [
        qrt.Rule(
            op=random.choice(ops),
            precision=random.choice(["float", "int8", "dynamic", "auto"]),
            equalize=random.choice(["always", "never"]),
        )
        for _ in range(random.integers(3) if ops else 0)
    ]


def check_conversions(model):
    nodes = {node.value: node for node in model.nodes()}
    conversions = [node for node in nodes.values() if node.op in ("quantize", "dequantize")]
    assert set(Counter(node.inputs for node in conversions).values()) <= {1}
    assert not any(nodes[node.inputs[0]] in conversions for node in conversions)
    used = {value for node in nodes.values() for value in node.inputs}
    assert sum(node.op != "input" and node.value not in used for node in nodes.values()) <= 2


def worst_ratio(model, small, batch):
    pairs = [map(np.asarray, pair) for pair in zip(model(*batch), small(*batch), strict=True)]
    return min((want**2).sum() / (((got - want) ** 2).sum() + 1e-20) for want, got in pairs)


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs(seed):
    random = np.random.default_rng(seed)
    for _ in range(10):
        model = random_model(random)
        data = batches(model, count=1)
        small = qrt.quantize_model(model, data, rules=random_rules(random, model))
        check_conversions(small)
        assert 10 * np.log10(worst_ratio(model, small, data[0])) > 18
        assert 10 * np.log10(worst_ratio(small, small.reference(), data[0])) > 30
    floored = qrt.quantize_model(model, data, min_snr_db=45)
    check_conversions(floored)
    assert 10 * np.log10(worst_ratio(model, floored, data[0])) > 44.99
