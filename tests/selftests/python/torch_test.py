# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""PyTorch models, watched, dumped and replayed. Forks spare each fault an import of PyTorch."""
import collections
import copy
import ctypes
import faulthandler
import gc
import io
import os
import pickle
import signal
import threading
import time
import uuid
import warnings
import weakref

import numpy as np
import pytest

import npuq

torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
nn = torch.nn
torch.set_num_threads(1)
needs_compile = pytest.mark.skipif(not hasattr(torch, "compile"), reason="needs PyTorch 2")


@pytest.fixture
def group(monkeypatch):
    monkeypatch.setenv("NPUQ_GROUP", uuid.uuid4().hex)
    with npuq.Group(size=16 << 20) as group:
        yield group
    npuq.remove_group()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(1)
    return torchvision.models.resnet18().eval()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.act, self.gain = nn.Linear(4, 4), nn.ReLU(inplace=True), 1

    def forward(self, x):
        return self.act(self.act(self.dense(x)) - self.gain * x)


def small():
    return nn.Sequential(collections.OrderedDict(first=Block(), second=Block())).eval()


def throw(*args):
    raise RuntimeError("launch failed")


def on_call(layer, number, fault):
    calls = iter(range(1000))
    return layer.register_forward_pre_hook(lambda *args: fault() if next(calls) == number else None)


def inputs_seen(layer, call):
    seen = []
    hook = layer.register_forward_pre_hook(lambda _, args: seen.append(args[0].clone()))
    call()
    hook.remove()
    return seen


def same_bits(a, b):
    return (a.dtype, a.shape) == (b.dtype, b.shape) and torch.equal(
        *(each.contiguous().view(-1).view(torch.uint8) for each in (a, b)))


def in_child(work):
    pid = os.fork()
    if not pid:
        try:
            faulthandler.disable()
            work()
        finally:
            os._exit(1)
    return pid


@pytest.mark.parametrize("cause, fault", [
    ("death", lambda: ctypes.string_at(8)),
    ("death", lambda: os.kill(os.getpid(), signal.SIGKILL)),
    ("exception", throw),
    ("deadline", lambda: time.sleep(600)),
], ids=["segfault", "kill", "exception", "hang"])
def test_a_fault_in_resnet_names_the_layer_and_replays(group, resnet, tmp_path, cause, fault):
    layer, image = resnet.layer2[1].relu, torch.randn(1, 3, 32, 32)
    expected = inputs_seen(layer, lambda: resnet(image))[1]

    def stage():
        on_call(layer, 1, fault)
        resnet(image)

    # A slow machine may miss a deadline before it gets to the hang.
    for deadline in (0.5, 5, 50) if cause == "deadline" else (None,):
        with npuq.torch.watch(resnet, deadline=deadline):
            pid = in_child(stage)
        try:
            collected = group.collect(tmp_path, timeout=200)
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        dump = npuq.load_dump(collected["path"])
        if deadline:
            group.collect(tmp_path, timeout=200)
        if dump.op_name == "layer2.1.relu" and "task 1" in dump.summary:
            break
    assert (dump.op_name, dump.op_type) == ("layer2.1.relu", "ReLU")
    assert f"cause: {cause}" in dump.summary and "model: ResNet" in dump.summary
    assert group.status()["records_pending"] == 0
    models_input, = (each.array for each in dump.inputs if each.of_model)
    np.testing.assert_array_equal(models_input, image.numpy(), strict=True)
    inputs = npuq.torch.replay(resnet, collected["path"])
    assert inputs.layer == "layer2.1.relu" and same_bits(inputs[0], expected)
    if cause == "exception":
        assert "in throw" in dump.summary
        np.testing.assert_array_equal(dump.inputs[0].array, expected.numpy(), strict=True)


def test_status_names_the_layer_at_work(group, queue):
    model, seen = small(), []
    model.second.dense.register_forward_pre_hook(
        lambda *args: time.sleep(1.1) or seen.append(str(group.status())))
    with npuq.torch.watch(model, group):
        model(torch.ones(4))
    assert "has been in second.dense" in seen[0]


Pair = collections.namedtuple("Pair", "left right")


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = nn.Identity()

    def forward(self, batch, pair, *, scale, mask=None):
        self.seen = batch, pair, scale, mask
        return {"out": [self.last(batch["image"].sum() * scale)]}


def test_nested_arguments_come_back_with_their_types_and_layouts(group, records):
    model = Nested()
    image = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    others = [torch.randn(3).bfloat16(), torch.tensor(True), torch.ones(1).expand(2, 3),
              torch.zeros(0, 2), torch.randn([1] * 8 + [2]), torch.randn(2, requires_grad=True)]
    hook = on_call(model.last, 0, throw)
    with npuq.torch.watch(model), pytest.raises(RuntimeError):
        model({"image": image, 7: others}, Pair(image, np.arange(3)), scale=0.1)
    hook.remove()
    model.seen = None
    inputs = npuq.torch.replay(model, *records())
    batch, pair, scale, mask = model.seen
    assert same_bits(inputs[0], image.sum() * 0.1) and (scale, mask) == (0.1, None)
    assert pair.left is batch["image"] and list(pair.right) == [0, 1, 2]
    for got, given in zip([pair.left, *batch[7]], [image, *others]):
        assert same_bits(got, given.detach()) and got.stride() == given.stride()


def test_a_call_is_never_taken_for_the_one_before(group, records):
    class Two(nn.Module):
        def forward(self, a, b):
            assert a.sum() > 0

    model, a, b = Two(), torch.ones(2, 3), torch.ones(2, 3)
    with npuq.torch.watch(model):
        minus = -a
        for args in [(minus, b), (minus, minus), (minus.int(), b), (minus.reshape(3, 2), b),
                     (-torch.ones(3, 2).T, b), (a._neg_view(), b)]:
            model(a, b)
            with pytest.raises(AssertionError):
                model(*args)
            path, = records()
            got = npuq.torch.replay(model, path)
            path.unlink()
            assert same_bits(got[0], args[0].resolve_neg()) and got[0].stride() == args[0].stride()
            assert (got[0] is got[1]) == (args[0] is args[1])


def test_a_model_outlives_its_group(group):
    model, x = small(), torch.ones(4)
    with npuq.Group() as own:
        npuq.torch.watch(model, own)
        expected = model(x)
    with pytest.warns(RuntimeWarning, match="is not watched: .* closed"):
        assert same_bits(model(x), expected)


def test_replay_says_what_it_lacks(group, records, tmp_path):
    model = Nested()
    on_call(model.last, 0, throw)
    with npuq.torch.watch(model), pytest.raises(RuntimeError):
        model({"image": torch.ones(1), "sparse": torch.eye(2).to_sparse()}, object(), scale=1)
    path, = records()
    with pytest.raises(ValueError, match=f"{path.name}: the model was given a sparse"):
        npuq.torch.replay(model, path)
    path.unlink()
    with npuq.torch.watch(model), pytest.raises(KeyError):
        model({}, torch.ones(2), scale=2)
    inputs = npuq.torch.replay(model, *records())
    assert (inputs.layer, inputs[0], inputs[1].tolist(), inputs.kwargs) == (
        None, {}, [1, 1], {"scale": 2})
    npuq.torch.dump(nn.ReLU(), torch.ones(1), tmp_path / "data")
    with pytest.raises(ValueError, match="no call of a watched model"):
        npuq.torch.replay(model, *(tmp_path / "data").iterdir())


def test_a_part_of_the_model_may_be_called_and_replayed_under_the_watch(group, records):
    model, x = small(), torch.randn(4)
    with npuq.torch.watch(model):
        hook = on_call(model.second.act, 0, throw)
        with pytest.raises(RuntimeError):
            model.second(x)
        hook.remove()
        assert same_bits(npuq.torch.replay(model, *records())[0], model.second.dense(x))
        with pytest.raises(ValueError, match="has no layer second"):
            npuq.torch.replay(nn.ReLU(), *records())


def test_only_an_exception_that_leaves_the_model_is_recorded(group, records):
    class Careful(Block):
        def forward(self, x, give_up):
            try:
                return self.dense(x)
            except RuntimeError as error:
                if give_up:
                    raise ValueError from error
                return x

    model = Careful()
    model.dense.forward = throw
    with npuq.torch.watch(model):
        model(torch.ones(3), False)
        assert records() == []
        with pytest.raises(ValueError):
            model(torch.ones(3), True)
    assert [npuq.load_dump(path).op_name for path in records()] == ["dense"]


def test_a_messages_tensor_is_pinned(group, records):
    model, message = small(), group.copy({"other": [1], "x": torch.randn(2, 4)})
    x, in_use = torch.from_dlpack(message.dlpack("x"))[1], []
    on_call(model.first, 0, lambda: in_use.append(group.status()["mbufs_in_use"]))
    on_call(model.first, 1, lambda: in_use.append(group.status()["mbufs_in_use"]) or throw())
    with npuq.torch.watch(model, group):
        model(x.clone())
        with pytest.raises(RuntimeError):
            model(x)
    assert in_use[1] == in_use[0] - 1
    assert same_bits(npuq.torch.replay(model, *records())[0], x)


@pytest.mark.parametrize("watched_in", ["setup", "parent"])
def test_a_served_request_is_pinned_and_its_caller_learns_the_layer(group, records, watched_in):
    model, x = small(), torch.randn(2, 4)

    def die_if_asked(layer, args):
        if args[0].ndim == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    def serve():
        model.second.dense.register_forward_pre_hook(die_if_asked)
        if watched_in == "parent":
            npuq.torch.watch(model)
        npuq.serve("q", lambda requests: [model(torch.from_dlpack(each.dlpack("x")))
                                          for each in requests], workers=1, max_deliveries=1,
                   setup=lambda: watched_in == "setup" and npuq.torch.watch(model))

    pid, client = in_child(serve), group.client("q")
    try:
        assert client.call({"x": x[0]}, timeout=200).array.tolist() == model(x[0]).tolist()
        with pytest.raises(npuq.RequestFailed, match="second.dense"):
            client.call({"before": [1], "x": x}, timeout=200)
    finally:
        os.kill(pid, signal.SIGTERM)
        os.waitpid(pid, 0)
    path, = (path for path in records() if npuq.load_dump(path).inputs[0].of_model)
    # A copy would have no transaction.
    assert "input 0: transaction id 2" in npuq.load_dump(path).summary
    assert same_bits(npuq.torch.replay(model, path)[0], model.first(x))


def test_settings_choose_layers_and_steps_in_every_thread(group, dumps):
    model, meeting = small(), threading.Barrier(4, timeout=100)
    model.second.act.register_forward_hook(lambda _, args, y: (meeting.wait(), y)[1])
    inputs = [torch.randn(4) for _ in range(4)]
    expected = sorted(model.second.dense(model.first(x)).tolist() for x in inputs)
    with npuq.torch.watch(model, name="net"):
        settings = dumps({"model_name": "net", "layer": ["second.act"]})
        threads = [threading.Thread(target=model, args=(x,)) for x in inputs]
        for action in threading.Thread.start, threading.Thread.join:
            list(map(action, threads))
    assert sorted((path.parent.name, path.name.rsplit(".", 2)[0]) for path in settings.paths()) == [
        (str(step), f"ReLU.second_act.{call}") for step in range(4) for call in range(2)]
    first_calls = [npuq.load_dump(path) for path in settings.paths() if "_act.0." in path.name]
    assert sorted(dump.inputs[0].array.tolist() for dump in first_calls) == expected
    for dump in settings.written():
        assert not dump.inputs[0].may_have_changed and not dump.outputs[0].may_have_changed
        np.testing.assert_array_equal(dump.outputs[0].array, dump.inputs[0].array.clip(0))


def test_overflow_and_watcher_settings_work_on_layers(group, dumps):
    model = small()
    with npuq.torch.watch(model):
        settings = dumps({"layer": ["second"], "watcher_nodes": ["first.dense"]},
                         dump_scene="watcher")
        result = model.first.dense(torch.ones(4)).relu()
        model(torch.ones(4))
        last = settings.written()[-1]
        assert last.op_name == "second_To_first.dense"
        np.testing.assert_array_equal(last.outputs[0].array, result.numpy())
        settings = dumps(folder="overflow", dump_debug="on")
        model.second.dense.bias[0] = float("inf")
        model(torch.ones(4))
    assert settings.written()[0].op_name == "second.dense"


def test_a_watch_dumps_what_dump_does(group, dumps, tmp_path):
    model, x = small(), torch.randn(4)
    with npuq.torch.watch(model):
        settings = dumps({})
        result = model(x)
    assert same_bits(npuq.torch.dump(model, x, tmp_path / "reference"), result)
    assert len(settings.paths()) == len(os.listdir(tmp_path / "reference")) == 9
    assert npuq.compare(settings.folder, tmp_path / "reference")


def test_a_watched_model_can_be_copied_saved_traced_trained_and_freed(group, dumps):
    model, x = small(), torch.randn(4)
    expected = model(x)
    watch = npuq.torch.watch(model)
    with pytest.raises(ValueError, match="watched already"):
        npuq.torch.watch(model.first)
    with torch.enable_grad():
        model(x).sum().backward()
    assert model.first.dense.weight.grad is not None
    saved = io.BytesIO()
    torch.save(model, saved)
    assert b"npuq" not in saved.getvalue()
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        copies = [copy.deepcopy(model), torch.jit.trace(model, x), torch.jit.script(model),
                  torch.load(io.BytesIO(saved.getvalue()), weights_only=False)]
    settings = dumps({})
    assert all(torch.allclose(each(x), expected) for each in copies)
    watch.close()
    assert same_bits(model(x), expected) and "_call_impl" not in vars(model)
    assert settings.paths() == []
    model = small()
    npuq.torch.watch(model)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def saved_and_loaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, saved_and_loaded,
                                       lambda model: model._replicate_for_data_parallel()])
def test_a_copy_of_a_watched_model_runs_itself(group, duplicate):
    model, x = Block(), -torch.ones(4)
    attributes, keys = set(vars(duplicate(model))), list(model.state_dict())
    with npuq.torch.watch(model):
        twin = duplicate(model)
        twin.gain = 100
        assert twin(x).min() > 50 > model(x).max()
        assert set(vars(twin)) == attributes and list(model.state_dict()) == keys


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_watched_fx_graph_can_be_copied(group, duplicate):
    model, x = torch.fx.symbolic_trace(small()), torch.randn(4)
    with npuq.torch.watch(model):
        assert same_bits(duplicate(model)(x), model(x))


def test_checkpointing_is_no_fault_and_keeps_its_gradients(group, records):
    def gradient():
        with torch.enable_grad():
            result = checkpoint(model, x, use_reentrant=False)
            return torch.autograd.grad(result.sum(), model[0].weight)[0]

    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), torch.randn(2, 4)
    expected = gradient()
    with npuq.torch.watch(model):
        assert same_bits(gradient(), expected)
    assert records() == []


def fail_in(model, layer, *args):
    hook = layer.register_forward_pre_hook(throw)
    with pytest.raises(RuntimeError, match="launch failed"):
        model(*args)
    hook.remove()


def test_replay_casts_as_the_call_did(group, records):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), torch.randn(2, 4)
    expected = []
    with npuq.torch.watch(model):
        for enabled in False, True, False:
            with torch.autocast("cpu", enabled=enabled):
                expected += inputs_seen(model[1], lambda: model(x))
                fail_in(model, model[1], x)
    replayed = [npuq.torch.replay(model, path)[0] for path in records()]
    assert [each.dtype for each in replayed] == [torch.float32, torch.bfloat16, torch.float32]
    assert all(map(same_bits, replayed, expected))


def test_replay_warns_of_random_numbers(group, records):
    model = nn.Sequential(nn.Dropout(), nn.Tanh())
    with npuq.torch.watch(model):
        fail_in(model, model[1], torch.ones(4))
    with pytest.warns(RuntimeWarning, match="random numbers"):
        npuq.torch.replay(model, *records())


def test_a_packed_sequence_is_replayed(group, records):
    model = nn.Sequential(nn.GRU(3, 3), nn.Identity())
    packed = nn.utils.rnn.pack_sequence([torch.randn(3, 3), torch.randn(2, 3)])
    with npuq.torch.watch(model):
        fail_in(model, model[1], packed)
    assert same_bits(npuq.torch.replay(model, *records())[0][1], model[0](packed)[1])


class WithFallback(nn.Module):
    def __init__(self, fallback):
        super().__init__()
        self.fast, self.slow, self.fallback = nn.Linear(3, 3), nn.Linear(5, 5), fallback

    def forward(self, x):
        try:
            return self.fast(x)
        except RuntimeError:
            return self.slow(x) if self.fallback else throw()


@pytest.mark.parametrize("fallback, layer", [(True, "0.slow"), (False, "0.fast")])
def test_a_fallback_that_fails_is_named_and_a_handler_is_not(group, records, fallback, layer):
    model = nn.Sequential(WithFallback(fallback))
    with npuq.torch.watch(model), pytest.raises(RuntimeError):
        model(torch.ones(4))
    assert [npuq.torch.replay(model, path).layer for path in records()] == [layer]


def compile_then_watch(model):
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    npuq.torch.watch(compiled)
    return compiled


def watch_then_compile(model):
    npuq.torch.watch(model)
    return torch.compile(model, backend="eager", fullgraph=True)


def compile_in_place(model):
    model.compile(backend="eager")
    npuq.torch.watch(model)
    return model


def compile_in_place_later(model):
    npuq.torch.watch(model)
    model.compile(backend="eager", fullgraph=True)
    return model


def script(model):
    scripted = torch.jit.script(model)
    npuq.torch.watch(scripted)
    return scripted


@pytest.mark.parametrize("make", [small, Block])
@pytest.mark.parametrize("prepare", [script, *(
    pytest.param(each, marks=needs_compile)
    for each in (compile_then_watch, watch_then_compile, compile_in_place,
                 compile_in_place_later))])
def test_a_compiled_model_keeps_its_inputs_and_says_so(group, records, make, prepare):
    model, x = make(), torch.randn(4)
    expected = model(x)
    with pytest.warns(UserWarning, match="its layers cannot be seen"):
        compiled = prepare(model)
    assert torch.allclose(compiled(x), expected)
    with pytest.raises(Exception):
        compiled(x[:3])
    dump, = map(npuq.load_dump, records())
    assert dump.inputs[-1].array.tolist() == x[:3].tolist()


@needs_compile
@pytest.mark.filterwarnings("ignore:npuq")
@pytest.mark.parametrize("make", [small, Block])
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x) + 1])
def test_a_watch_changes_no_compiled_graph(group, make, wrap):
    def graphs(model):
        sizes = []
        torch.compiler.reset()
        torch.compile(wrap(model), backend=lambda graph, _: sizes.append(len(graph.graph.nodes))
                      or graph)(torch.ones(4))
        return sizes

    model = make()
    unwatched = graphs(model)
    with npuq.torch.watch(model):
        assert graphs(model) == unwatched != []


def culprit(tested, reference):
    comparison = npuq.compare(tested, reference)
    assert not comparison
    return comparison["culprit"]["op_name"]


def test_planted_faults_are_found_at_their_layers(resnet, tmp_path):
    image = torch.randn(1, 3, 32, 32)
    for folder in "reference", "again":
        npuq.torch.dump(resnet, image, tmp_path / folder)
    assert npuq.compare(tmp_path / "again", tmp_path / "reference")
    faults = {"layer1.0.bn2": lambda y: y * 1.5, "layer3.0.downsample.0": lambda y: y.flip(1),
              "layer4.1.relu": lambda y: y + 1, "layer2.0": lambda y: y.transpose(2, 3),
              "fc": lambda y: y.index_fill(1, torch.tensor(5), float("nan"))}
    for name, fault in faults.items():
        layer = resnet.get_submodule(name)
        hook = layer.register_forward_hook(lambda _, args, y: fault(y))
        npuq.torch.dump(resnet, (image,), tmp_path / name)
        hook.remove()
        assert culprit(tmp_path / name, tmp_path / "reference") == name


def test_a_fault_between_layers_is_found_at_the_next_ones_input(tmp_path):
    model, x = small(), torch.randn(8, 4)
    npuq.torch.dump(model, x, tmp_path / "reference")
    model.second.gain = -1
    npuq.torch.dump(model, x, tmp_path / "tested")
    comparison = npuq.compare(tmp_path / "tested", tmp_path / "reference")
    assert not comparison and "second.act, input 0" in comparison["summary"].splitlines()[0]


def test_dump_keeps_types_and_refuses_a_used_folder(tmp_path):
    model, x = nn.Sequential(nn.ReLU(inplace=True)), torch.tensor([-1.5, 2]).bfloat16()
    npuq.torch.dump(model, x, tmp_path)
    dump = npuq.load_dump(*tmp_path.glob("ReLU.0.0.0.*"))
    assert [(each.dtype, each.array.tolist()) for each in dump.inputs + dump.outputs] == [
        ("BF16", [-1.5, 2]), ("BF16", [0, 2])]
    with pytest.raises(FileExistsError, match="new or empty"):
        npuq.torch.dump(model, x, tmp_path)
    assert "_call_impl" not in vars(model)
