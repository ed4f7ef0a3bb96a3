"""Small modules, and comparing a model with the module that it came from."""

import numpy as np
from support import import_torch

torch = import_torch()


class Module(torch.nn.Module):
    """Computes function(self, *inputs), with these submodules, parameters and buffers."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if type(part) is torch.Tensor:
                self.register_buffer(name, part)
            else:
                setattr(self, name, part)
        self.eval()

    def forward(self, *inputs):
        return self.function(self, *inputs)


def leaves(result):
    """The arrays of a nested result, by their places in it."""
    if not isinstance(result, dict | list | tuple):
        return {(): np.asarray(np.nan if result is None else result)}
    items = result.items() if isinstance(result, dict) else enumerate(result)
    return {(key, *path): leaf for key, part in items for path, leaf in leaves(part).items()}


def assert_like(got, want, tolerance=2e-5):
    got, want = leaves(got), leaves(want)
    assert list(got) == list(want)
    for place, array in want.items():
        assert (got[place].dtype, got[place].shape) == (array.dtype, array.shape), place
        np.testing.assert_allclose(got[place], array, tolerance, tolerance, err_msg=str(place))


def assert_agrees(model, module, *inputs, **options):
    got = model(*inputs, **options)
    with torch.no_grad():
        assert_like(got, module(*inputs))
