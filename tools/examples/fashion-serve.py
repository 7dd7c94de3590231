# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Usage: fashion-serve.py WEIGHTS. Classifies images from two workers, until it is signalled."""
import sys

import numpy as np
import torch
from fashion_net import make_net

import npuq
import npuq.torch

net = make_net().eval()


def setup() -> None:
    torch.set_num_threads(1)
    net.load_state_dict(torch.load(sys.argv[1]))
    npuq.torch.watch(net)  # so that a crash names its layer


def classify(requests: list[npuq.Message]) -> list[dict[str, torch.Tensor]]:
    images = torch.from_numpy(np.stack([request["image"] for request in requests]))
    with torch.no_grad():
        return [{"scores": scores} for scores in net(images)]


npuq.serve("classify", classify, workers=2, max_batch=8, max_wait=0.002, setup=setup)
