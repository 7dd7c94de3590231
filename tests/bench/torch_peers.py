# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""For torch_bench.c: answers each line "KIND MODEL CONTENDER" with one round's milliseconds."""
import copy
import itertools
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torchvision

import npuq

torch.manual_seed(1)
torch.set_num_threads(1)
torch.set_grad_enabled(False)
IMAGE = torch.randn(1, 3, 224, 224)


def timed(work):
    start = time.perf_counter()
    result = work()
    return (time.perf_counter() - start) * 1000, result


@cache
def plain(name):
    model = getattr(torchvision.models, name)().eval()
    return model, model(IMAGE)


@cache
def prepared(name, contender):
    """The contenders share their weights, and so their place in the caches."""
    model = plain(name)[0]
    model = copy.deepcopy(model, {id(each): each for each in (*model.parameters(),
                                                              *model.buffers())})
    if contender == "npuq":
        npuq.torch.watch(model)
    elif contender == "empty-hooks":
        for layer in model.modules():
            layer.register_forward_pre_hook(lambda *args: None)
            layer.register_forward_hook(lambda *args: None)
    return model


def watch(name, contender):
    model = prepared(name, contender)
    model(IMAGE)
    milliseconds, result = timed(lambda: model(IMAGE))
    assert torch.equal(result, plain(name)[1])
    return milliseconds


def run_with_hooks(model, save):
    """Saves what npuq does: each call's input, before it can be overwritten, and its output."""
    hooks = []
    for name, layer in model.named_modules():
        hooks += [layer.register_forward_pre_hook(lambda _, x, name=name: save(name, x[0])),
                  layer.register_forward_hook(lambda _, x, y, name=name: save(name, y))]
    result = model(IMAGE)
    for hook in hooks:
        hook.remove()
    return result


@cache
def tensors_of(name):
    arrays = []
    run_with_hooks(plain(name)[0], lambda _, tensor: arrays.append(tensor.numpy().copy()))
    return arrays


def write_alone(arrays, folder):
    """The same bytes in as many files as npuq's, from one thread and with no model to run."""
    for number in range(0, len(arrays), 2):
        with open(folder / str(number), "wb", buffering=0) as file:
            file.write(arrays[number])
            file.write(arrays[number + 1])


def dump(name, contender):
    (model, expected), arrays, numbers = plain(name), tensors_of(name), itertools.count()
    if contender == "model-alone":
        return timed(lambda: model(IMAGE))[0]
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        if contender == "writing-alone":
            return timed(lambda: write_alone(arrays, folder))[0]
        if contender == "npuq":
            milliseconds, _ = timed(lambda: npuq.torch.dump(model, IMAGE, folder))
            dumps = map(npuq.load_dump, sorted(folder.iterdir(), key=lambda path: path.suffix))
            saved = [each.array for dump in dumps for each in dump.inputs + dump.outputs]
        else:
            milliseconds, _ = timed(lambda: run_with_hooks(model, lambda name, tensor: np.save(
                folder / f"{next(numbers):04}.{name}.npy", tensor.numpy())))
            saved = [np.load(path) for path in sorted(folder.iterdir())]
    assert sorted(each.size for each in saved) == sorted(each.size for each in arrays)
    assert np.array_equal(saved[-1], expected)
    return milliseconds


for line in sys.stdin:
    kind, name, contender = line.split()
    print({"watch": watch, "dump": dump}[kind](name, contender), flush=True)
