"""PyTorch models for the examples, tests and benchmarks. Put tools/examples on PYTHONPATH.

Each has `inputs(batch, seed=0)`, which gives a tuple of arguments, and can be traced by torch.fx.
The lower-case functions make one in eval mode, with weights from a seed.
"""

from .densenet import DenseNet, densenet121
from .dlrm import DLRM, dlrm
from .mobilenet import MobileNetV3, mobilenet_v3
from .rankers import (
    AttentionRanker,
    DeepFM,
    PairRanker,
    TwoTower,
    attention_ranker,
    deepfm,
    pair_ranker,
    two_tower,
)
from .resnet import ResNet, resnet18, resnet50
from .seeded import seeded
from .sequences import HSTU, SASRec, hstu, sasrec

__all__ = [
    "DLRM",
    "HSTU",
    "AttentionRanker",
    "DeepFM",
    "DenseNet",
    "MobileNetV3",
    "PairRanker",
    "ResNet",
    "SASRec",
    "TwoTower",
    "attention_ranker",
    "deepfm",
    "densenet121",
    "dlrm",
    "hstu",
    "mobilenet_v3",
    "pair_ranker",
    "resnet18",
    "resnet50",
    "sasrec",
    "seeded",
    "two_tower",
]
