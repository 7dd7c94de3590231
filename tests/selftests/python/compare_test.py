# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Comparing two runs' dumps."""
import numpy as np
import pytest

import npuq


@pytest.fixture
def dump(group, tmp_path):
    """Runs a model of three operators, whose second multiplies by a factor."""
    def run_model(name, factor):
        npuq.configure_dumps({"dump_path": tmp_path / name, "dump_list": [{}], "dump_mode": "all"})
        data = np.arange(1, 65, dtype=np.float32)
        with group.run("model", {"first": "Mul", "second": "Mul", "third": "Mul"}) as run:
            for op, by in ("first", 3), ("second", factor), ("third", 5):
                run.op(op, [group.copy(data)], [group.copy(data := data * by)]).close()
        npuq.configure_dumps(None)
        npuq.flush_dumps()
        return tmp_path / name
    return run_model


def test_it_is_true_only_if_the_runs_agree(dump):
    reference = dump("reference", 2)
    assert npuq.compare(dump("same", 2), reference)
    comparison = npuq.compare(dump("wrong", 3), reference)
    assert not comparison and comparison["culprit"]["op_name"] == "second"
    assert "second" in str(comparison)


def test_it_takes_the_commands_options(dump, tmp_path, monkeypatch):
    dump("-wrong", 3), dump("reference", 2)
    monkeypatch.chdir(tmp_path)
    assert npuq.compare("-wrong", "reference", tolerance=1e6, raw=True, all=False, csv=None,
                        html=tmp_path / "a page.html")
    assert "second" in (tmp_path / "a page.html").read_text()


def test_what_it_cannot_do_is_raised(dump, tmp_path):
    run = dump("run", 2)
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="absent"):
        npuq.compare(run, tmp_path / "absent")
    with pytest.raises(OSError, match="empty"):
        npuq.compare(tmp_path / "empty", run)
    with pytest.raises(OSError, match="table.csv"):
        npuq.compare(run, run, csv=tmp_path / "absent/table.csv")
    with pytest.raises(ValueError, match="colour"):
        npuq.compare(run, run, colour="blue")
