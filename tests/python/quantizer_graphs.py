"""Small seeded graphs for the quantizer's tests."""

import numpy as np

import qrt

ROWS = 50
STATIC = [qrt.Rule(op="linear", precision="int8")]


class Builder:
    def __init__(self):
        self.graph = qrt.Graph()
        self.graph.add_size("batch")
        self.random = np.random.default_rng(0)

    def input(self, name, *shape, dtype="float32"):
        return self.graph.add_input(name, dtype, ", ".join(map(str, ("batch", *shape))))

    def constant(self, values):
        return self.graph.add_constant("constant", np.asarray(values, np.float32))

    def op(self, op, *inputs, name=None, **attributes):
        return self.graph.add_node(op, inputs, attributes, name=name)

    def _layer(self, x, shape, gain, columns):
        """`gain` scales each output, and `columns` each input."""
        weight = self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        weight = (weight.T * gain).T * np.reshape(columns, (-1,) + (1,) * (len(shape) - 2))
        bias = 0.1 * self.random.normal(size=shape[0]) * gain
        return x, self.constant(weight), self.constant(bias)

    def linear(self, x, outputs, gain=1, columns=1, name=None):
        shape = (outputs, self.graph.node(x).shape[-1])
        return self.op("linear", *self._layer(x, shape, gain, columns), name=name)

    def conv(self, x, outputs, gain=1, columns=1):
        shape = (outputs, self.graph.node(x).shape[1], 3, 3)
        return self.op("conv2d", *self._layer(x, shape, gain, columns), padding=1)

    def batch_norm(self, x, gain=1, deviation=1):
        mean, var, weight = self.random.uniform(0.5, 1, (3, self.graph.node(x).shape[1]))
        constants = map(
            self.constant, ((mean - 0.5) * deviation, var * deviation**2, weight * gain)
        )
        return self.op("batch_norm", x, *constants, eps=1e-5)

    def model(self, output):
        self.graph.add_output("y", output)
        return qrt.Model(self.graph)


def mlp():
    b = Builder()
    x = b.op("relu", b.linear(b.input("x", 16), 32, name="fc0"))
    x = b.op("relu", b.linear(x, 32, name="fc1"))
    return b.model(b.linear(x, 8, name="fc2"))


def bags(interaction):
    b = Builder()
    vectors = [b.op("relu", b.linear(b.input("dense", 4), 16))]
    for i in range(3):
        rows = b.random.normal(size=(ROWS, 16)).astype(np.float32) / 3
        table = b.graph.add_table(f"table{i}", qrt.Table.quantize(rows, dtype="float32"))
        indices = b.input(f"indices{i}", 3, dtype="int64")
        vectors.append(
            b.op("embedding_bag", indices, None, None, table, mode="sum", name=f"bag{i}")
        )
    if interaction == "dot":
        stacked = b.op("stack", *vectors, axis=1)
        products = b.op("bmm", stacked, b.op("permute", stacked, order=[0, 2, 1]))
        vectors[1:] = [b.op("reshape", products, shape=["batch", 16])]
    return b.model(b.op("sigmoid", b.linear(b.op("cat", *vectors, axis=1), 1)))


def batches(model, count=4, size=64, seed=0):
    random = np.random.default_rng(seed)

    def make(dtype, shape):
        shape = [size, *map(int, shape.split(",")[1:])]
        values = (
            random.integers(ROWS, size=shape) if dtype == "int64" else random.normal(size=shape)
        )
        return values.astype(dtype)

    return [tuple(make(*form) for form in model.inputs.values()) for _ in range(count)]


def static(model, data, rules=(), float_outputs=False, **settings):
    """With static codes for every layer, and for the outputs of those."""
    layers = {"linear", "conv2d"} & set(model.op_counts())
    rules = [*(qrt.Rule(op=op, precision="int8") for op in layers), *rules]
    return qrt.quantize_model(model, data, rules=rules, float_outputs=float_outputs, **settings)


def weight_dtypes(model):
    nodes = {node.value: node for node in model.nodes()}
    return [nodes[n.inputs[1]].dtype for n in nodes.values() if n.op in ("linear", "conv2d")]


def nodes_of(model, op):
    return [node for node in model.nodes() if node.op == op]


def snr_db(model, small, data=None):
    """By default on batches that calibration has not seen."""
    data = data or batches(model, count=2, seed=1)
    want, got = (
        np.concatenate([np.asarray(m(*x), np.float64) for x in data]) for m in (model, small)
    )
    with np.errstate(divide="ignore"):
        return 10 * np.log10((want**2).sum() / ((got - want) ** 2).sum())
