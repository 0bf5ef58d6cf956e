"""Choosing the CPU's cores. Big and little ones are in tests/c/cpu/test_cpu_cores.c."""

import os

import pytest

import redpoll
from oracle import assert_close, make_model, node, random_array

X, W = random_array(200, 100), random_array(100, 100)
MODEL = make_model([node("MatMul", "x w")], {"x": X}, constants={"w": W})
ALLOWED = os.sched_getaffinity(0)
LAST = max(ALLOWED)


@pytest.mark.skipif(len(ALLOWED) < 2, reason="there is no choice of cores")
def test_workers_keep_to_the_chosen_cores_and_the_caller_gets_its_own_back():
    earlier = set(os.listdir("/proc/self/task"))
    session = redpoll.InferenceSession(MODEL, "cpu", threads=3, cores=str(LAST))
    (result,) = session.run(None, {"x": X})
    workers = set(os.listdir("/proc/self/task")) - earlier
    assert [os.sched_getaffinity(int(worker)) for worker in workers] == [{LAST}, {LAST}]
    assert os.sched_getaffinity(0) == ALLOWED
    assert_close(result, X @ W)


def test_the_tool_takes_one_thread_for_each_chosen_core(tool):
    options = ["bench", tool.write("model.onnx", MODEL), "-d", "cpu", "--runs", 1]
    assert tool.json(*options, "--cores", LAST)["threads"] == 1
    assert "big, little, all" in tool.error(*options, "--cores", "fast", status=2)


@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_a_core_that_the_process_may_not_use_is_refused(device):
    with pytest.raises(redpoll.ArgumentError, match=f"cannot run on cores {LAST + 1}:"):
        redpoll.InferenceSession(MODEL, device, cores=f"{LAST},{LAST + 1}")
