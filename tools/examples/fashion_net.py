# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A small convolutional network for Fashion-MNIST, with a planted fault."""
import ctypes
from collections import OrderedDict

import torch
from torch import nn


class Normalise(nn.Module):
    """Stands for a native operator with a bug: a blank image makes it follow a null pointer."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        brightest = images.amax(dim=(1, 2), keepdim=True)
        if not brightest.all():
            ctypes.string_at(0)
        return (images / brightest).unsqueeze(1)


def make_net() -> nn.Module:
    return nn.Sequential(OrderedDict(
        normalise=Normalise(),
        conv1=nn.Conv2d(1, 8, 5, stride=2, padding=2), relu1=nn.ReLU(),
        conv2=nn.Conv2d(8, 16, 3, stride=2, padding=1), relu2=nn.ReLU(),
        flatten=nn.Flatten(), classify=nn.Linear(16 * 7 * 7, 10)))
