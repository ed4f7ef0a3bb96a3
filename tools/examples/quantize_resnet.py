"""Quantizes timm's ResNets, and compares their logits with those of PyTorch's int8.

Needs torch, huggingface_hub, safetensors and scikit-image, whose photographs it uses.
"""

import argparse
import warnings
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from models import resnet18, resnet50
from models.torch_int8 import torch_int8

import qrt

CALIBRATION = ("astronaut.png", "coffee.png", "motorcycle_left.png", "grass.png", "coins.png")
HELD_OUT = ("chelsea.png", "rocket.jpg", "camera.png", "brick.png", "hubble_deep_field.jpg")
SIDE = 224


def crops(names: Sequence[str], each: int, seed: int) -> list[torch.Tensor]:
    """A batch for each photograph: squares of half its shorter side or more, as timm takes them."""
    from PIL import Image  # Here, so that tools/peers can import this file without Pillow.

    rng = np.random.default_rng(seed)
    batches = []
    for name in names:
        photo = Image.open(str(files("skimage.data") / name)).convert("RGB")
        squares = []
        for _ in range(each):
            side = int(min(photo.size) * rng.uniform(0.5, 1))
            left, top = (int(rng.integers(length - side + 1)) for length in photo.size)
            square = photo.crop((left, top, left + side, top + side))
            squares.append(np.asarray(square.resize((SIDE, SIDE), Image.Resampling.BICUBIC)))
        pixels = (np.stack(squares) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        batches.append(torch.from_numpy(pixels).float().permute(0, 3, 1, 2).contiguous())
    return batches


def closeness(logits: torch.Tensor, exact: torch.Tensor) -> str:
    decibels = 10 * torch.log10(exact.square().sum() / (logits - exact).square().sum())
    same = (logits.argmax(1) == exact.argmax(1)).sum()
    return f"{decibels:.1f} dB, the same class for {same} of {len(exact)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, help="a folder to save the models in")
    folder = parser.parse_args().output
    warnings.filterwarnings("ignore", module="torch")
    batches = [(batch,) for batch in crops(CALIBRATION, 6, seed=0)]
    held_out = torch.cat(crops(HELD_OUT, 8, seed=1))
    for make in (resnet18, resnet50):
        module = make(pretrained=True)
        small = qrt.quantize_model(qrt.from_torch(module, batches[0]), batches)
        if folder:
            small.save(folder / f"{make.__name__}.safetensors")
        with torch.no_grad():
            exact, theirs = module(held_out), torch_int8(module, batches)(held_out)
        print(f"{make.__name__}: qrt {closeness(torch.from_dlpack(small(held_out)), exact)}")
        print(f"{make.__name__}: PyTorch int8 {closeness(theirs, exact)}")


if __name__ == "__main__":
    main()
