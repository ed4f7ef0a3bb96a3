"""Translates ONNX files to graphs, through the core in qrt._importer.

reading.py    the file, and the errors for one that is damaged
inputs.py     the inputs' lengths as sizes, and an example for each size
builder.py    the core's Builder, with what is known of some Values
translate.py  the walk over a graph, its subgraphs, and the definitions of its operators
known.py      nodes whose inputs are constants or sizes, which are computed here
lowerings/    every other node
patterns.py   layer norms, activations and biases that the file spells out
reference.py  the onnx package's evaluator, which stands for the file
amendments.py the operators that it needs help with
checking.py   inputs for the comparison with it
"""

from collections.abc import Sequence
from typing import Any

from .._importer.emit import emit, refuse
from .._importer.sizes import Size, Symbol
from .._importer.translation import Translation
from .._qrt import Model
from .builder import Builder
from .checking import compare_with_file
from .inputs import Inputs
from .reading import read
from .translate import Scope

_SOURCE = "ONNX graph"


def convert(path: str, example: Any, outputs: Sequence[str] | None, check: bool) -> Model:
    source = read(path, outputs)
    inputs = Inputs(source, example)
    # Files give several names to lengths that must be equal. The first walk finds out which.
    equal: dict[Symbol, Size] = {}
    while True:
        b = Builder(inputs.examples, equal)
        values = inputs.values(b)
        scope = Scope.of_model(b, source, values)
        results = scope.outputs(source)
        if b.equal == equal:
            break
        equal = b.equal
    result = 0 if len(results) == 1 else tuple(range(len(results)))
    t = Translation(values, results, result, inputs.examples, b.conditions, b.fixed, _SOURCE)
    if problems := t.problems():
        raise refuse(problems, _SOURCE)
    t.examples = inputs.choose_examples(t)
    t.fix_what_cannot_vary()
    inputs.check_fixed(t)
    model = Model(emit(t, {value.name: number for number, value in enumerate(values)}))
    if check:
        compare_with_file(model, t, b, scope, source, inputs.arrays)
    return model
