"""Shapes and layouts that no model here has: odd, narrow, long, strided and transposed ones.

Those listed here are the same in every run, and the others are drawn from its seed.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from .corner_calls import (
    Calls,
    add_codes,
    batch_norm,
    cast,
    cat,
    conv,
    flatten,
    gram,
    last,
    layer_norm,
    linear,
    lookup,
    many_tables,
    normal,
    observe,
    pixels,
    quantize,
    same,
    select,
    wide_graph,
)
from .drawn_corners import draw_corners
from .harness import QRT, Case, Contender, Setting, check_close, check_codes

CORNERS: dict[str, Callable[[], Calls]] = {
    "flatten 1000x1000 transposed": lambda: flatten(normal(1000, 1000).T),
    "flatten 64x16384 transposed": lambda: flatten(normal(64, 16384).T),
    "flatten 16384x64 transposed": lambda: flatten(normal(16384, 64).T),
    "flatten 8x3x224x224 from last": lambda: flatten(last(normal(8, 3, 224, 224))),
    "flatten 8x3x224x224 to last": lambda: flatten(normal(8, 3, 224, 224).permute(0, 2, 3, 1)),
    "flatten uint8 8x3x224x224 from last": lambda: flatten(last(pixels(8, 3, 224, 224))),
    "flatten uint8 8x64x56x56 from last": lambda: flatten(last(pixels(8, 64, 56, 56))),
    "flatten 256x50x4x16 heads": lambda: flatten(normal(256, 50, 4, 16).transpose(1, 2)),
    "flatten 100000x3 of 4 columns": lambda: flatten(normal(100_000, 4)[:, :3]),
    "add 7": lambda: same("add", normal(7), normal(7)),
    "add 700x700 to transposed": lambda: same("add", normal(700, 700), normal(700, 700).T),
    "add 100000x3 and 3": lambda: same("add", normal(100_000, 3), normal(3)),
    "add 100000x3 and 100000x1": lambda: same("add", normal(100_000, 3), normal(100_000, 1)),
    "add 700x1 and 1x700": lambda: same("add", normal(700, 1), normal(1, 700)),
    "add 10000x5x3 and 10000x1x3": lambda: same("add", normal(10_000, 5, 3), normal(10_000, 1, 3)),
    "relu of every second": lambda: same("relu", normal(600_000)[::2]),
    "relu 100000x3 of 4 columns": lambda: same("relu", normal(100_000, 4)[:, :3]),
    "sigmoid of a column": lambda: same("sigmoid", normal(100_000, 13)[:, 0]),
    "sum 4M": lambda: same("sum", normal(1 << 22).abs(), 0),
    "amax 4M": lambda: same("amax", normal(1 << 22), 0),
    "sum 100000x3 axis 1": lambda: same("sum", normal(100_000, 3), 1),
    "sum 100000x3 axis 0": lambda: same("sum", normal(100_000, 3).abs(), 0),
    "sum 2x200000 axis 0": lambda: same("sum", normal(2, 200_000), 0),
    "sum 300000x1 axis 1": lambda: same("sum", normal(300_000, 1), 1),
    "sum 10000x5x3 axis 1": lambda: same("sum", normal(10_000, 5, 3), 1),
    "sum 700x700 transposed": lambda: same("sum", normal(700, 700).T, 1),
    "sum int64 1000x300": lambda: same("sum", torch.randint(9, (1000, 300)), 1),
    "mean 2048x1024 axis 0": lambda: same("mean", normal(2048, 1024), 0),
    "mean 8x64x28x28 by channel": lambda: same("mean", normal(8, 64, 28, 28) + 1, (0, 2, 3)),
    "cumsum 1000x300": lambda: same("cumsum", normal(1000, 300), 1),
    "cumsum 256x1024": lambda: same("cumsum", normal(256, 1024), 1),
    "cumsum 300000": lambda: same("cumsum", normal(300_000), 0),
    "softmax 100000x2": lambda: same("softmax", normal(100_000, 2), 1),
    "softmax 1x250000": lambda: same("softmax", normal(1, 250_000), 1),
    "softmax 2x21x128x128 axis 1": lambda: same("softmax", normal(2, 21, 128, 128), 1),
    "layer_norm 30000x5": lambda: layer_norm(normal(30_000, 5)),
    "cat 27 of 2048x128": lambda: cat(27, 2048, 128),
    "cat 1000 of 256x1": lambda: cat(1000, 256, 1),
    "cat 13 of 10000x3": lambda: cat(13, 10_000, 3),
    "select 351 of 2048x729": lambda: select(normal(2048, 729), 1, 351),
    "select 10000 of 5000x3": lambda: select(normal(5000, 3), 0, 10_000),
    "select 100 of 50000x32 of 64 columns": lambda: select(normal(50_000, 64)[:, :32], 0, 100),
    "select 100000 of 5000": lambda: select(normal(5000), 0, 100_000),
    "bmm 256x1x50x64": lambda: same("bmm", normal(256, 1, 50), normal(256, 50, 64)),
    "bmm 256x50x64x1": lambda: same("bmm", normal(256, 50, 64), normal(256, 64, 1)),
    "bmm 4096x1x64x1": lambda: same("bmm", normal(4096, 1, 64), normal(4096, 64, 1)),
    "bmm 1x1003x1001x1": lambda: same("bmm", normal(1, 1003, 1001), normal(1, 1001, 1)),
    "bmm 10000x3x3x3": lambda: same("bmm", normal(10_000, 3, 3), normal(10_000, 3, 3)),
    "bmm 1x701x703x705": lambda: same("bmm", normal(1, 701, 703), normal(1, 703, 705)),
    "bmm 256x27x128 by its transpose": lambda: gram(256, 27, 128),
    "max_pool2d 3 channels last": lambda: same("max_pool2d", last(normal(2, 3, 224, 224)), 2),
    "avg_pool2d 3 channels, 31 wide": lambda: same("avg_pool2d", normal(1, 3, 128, 128), 31, 1),
    "adaptive_avg_pool2d to 7x5": lambda: same(
        "adaptive_avg_pool2d", normal(32, 3, 99, 77), (7, 5)
    ),
    "adaptive_avg_pool2d 3 channels last": lambda: same(
        "adaptive_avg_pool2d", last(normal(2, 3, 224, 224) + 1), 1
    ),
    "pad 3 channels last": lambda: same("pad", last(normal(2, 3, 224, 224)), (3, 3, 3, 3)),
    "pad 100000x3": lambda: same("pad", normal(100_000, 3), (0, 1)),
    "cast uint8 image": lambda: cast(pixels(4, 224, 224, 3).permute(0, 3, 1, 2), torch.float32),
    "cast float64": lambda: cast(normal(300_000).double(), torch.float32),
    "cast to float16": lambda: cast(normal(300_000), torch.float16),
    "quantize 100000x3 of 4 columns": lambda: quantize(normal(100_000, 4)[:, :3]),
    "quantize 700x700 transposed": lambda: quantize(normal(700, 700).T),
    "batch_norm 30000x3": lambda: batch_norm(pixels(30_000, 3)),
    "batch_norm 1x50000x1x1": lambda: batch_norm(pixels(1, 50_000, 1, 1)),
    "batch_norm 64x37x3x3": lambda: batch_norm(pixels(64, 37, 3, 3)),
    "batch_norm cropped": lambda: batch_norm(last(pixels(4, 3, 256, 256))[..., 16:240, 16:240]),
    "add uint8 of two layouts": lambda: add_codes(
        *(f(pixels(4, 3, 99, 99)) for f in (last, torch.clone))
    ),
    "linear 100000x3 to 1": lambda: linear(normal(100_000, 3), 1),
    "linear 4096x256 to 1": lambda: linear(normal(4096, 256), 1),
    "linear 1x100003 to 3": lambda: linear(normal(1, 100_003), 3),
    "linear 301x303 transposed to 305": lambda: linear(normal(303, 301).T, 305),
    "conv 3 to 3 channels": lambda: conv(normal(1, 3, 224, 224), normal(3, 3, 3, 3)),
    "conv 1x1, 64 to 2 channels": lambda: conv(normal(1, 64, 128, 128), normal(2, 64, 1, 1)),
    "conv depthwise, 3 channels": lambda: conv(
        normal(1, 3, 224, 224), normal(3, 1, 5, 5), groups=3
    ),
    "conv in groups of 2": lambda: conv(normal(1, 64, 56, 56), normal(64, 2, 3, 3), groups=32),
    "observe 100000x3 by column": lambda: observe(normal(100_000, 3)),
    "observe 3x100000 by column": lambda: observe(normal(3, 100_000)),
    **{f"embedding dim {dim}": partial(lookup, dim, None) for dim in (1, 16, 37)},
    **{f"bags of 3, dim {dim}": partial(lookup, dim, [3] * 3000) for dim in (1, 37, 5000)},
    "one bag of 200000 among 1000 of 2": lambda: lookup(64, [2] * 500 + [200_000] + [2] * 500),
    "1000 tables": lambda: many_tables(1000),
    "graph of 5000 nodes": lambda: wide_graph(2500),
    "10000 bags, most empty": lambda: lookup(64, ([0] * 99 + [5]) * 100),
}


def cases(setting: Setting) -> Iterator[Case]:
    drawn = draw_corners(setting.rng(), 1 if setting.quick else 6)
    for tag, corners in (("listed", CORNERS), ("drawn", drawn)):
        for name, make in corners.items():
            if setting.wants(name):
                torch.manual_seed(setting.seed)
                ours, theirs = make()
                rounds = "batch_norm" in name or "quantize" in name or "codes" in name
                check = check_codes if rounds else check_close(1e-4)
                contenders = {QRT: Contender(ours), "torch": Contender(theirs)}
                yield Case(name, contenders, check, tags=[tag])
