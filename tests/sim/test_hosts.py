"""The engine leaves its host as it found it, and needs nothing of it."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import ascviz as av
from ascviz.sim.threads import run_all

LARGE = 2**30

READ_ONLY_THEN_SPAWN = """
import multiprocessing, os, sys, tempfile
import numpy as np, ascviz as av
from ascviz.progress import track

def refuse(*args, **kwargs):
    raise PermissionError

# Numba tries each cache folder this way, and permissions would not stop root.
tempfile.TemporaryFile = refuse
a = np.ones((300, 300), np.float16)
assert (av.matmul(a, a) == 300).all()
list(track(range(3), "Counting"))
multiprocessing.set_start_method("spawn")

# A forked child has none of the threads that its parent was using.
if sys.platform == "linux":
    if not os.fork():
        os._exit(int((av.matmul(a, a) != 300).any()))
    assert os.wait()[1] == 0
"""


def test_a_matmul_needs_no_cache_folder_and_leaves_the_start_method_open():
    env = os.environ | {"NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", READ_ONLY_THEN_SPAWN], env=env, check=True)


def test_tasks_may_share_work_of_their_own():
    def outer(i):
        return sum(run_all(lambda j: i * j, range(5), LARGE, "Inner"))

    assert list(run_all(outer, range(20), LARGE, "Outer")) == [10 * i for i in range(20)]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_reaches_the_caller_and_drops_the_other_tasks(error):
    begun = []

    def work(task):
        begun.append(threading.current_thread())
        if task == 3:
            raise error
        time.sleep(0.002)

    with pytest.raises(error):
        list(run_all(work, range(1000), LARGE, "Failing"))
    time.sleep(0.02)
    assert len(begun) < 500


def test_matmuls_on_several_threads_at_once_keep_their_bits(rng):
    a, b = (av.cast(rng.normal(size=shape), "bf16") for shape in [(40, 512), (512, 700)])
    expected = av.matmul(a, b)

    def is_right(task):
        rows = 1 + task % 40
        return av.matmul(a[:rows], b).tobytes() == expected[:rows].tobytes()

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, range(200)))
    assert all(run_all(is_right, range(200), LARGE, "Multiplying"))


UPGRADE = """
from pathlib import Path
from ascviz.sim.native.compiler import register
from ascviz.sim.native.driver import drive
from ascviz.vector.flash import merge
if {upgraded}:
    Path.read_bytes = lambda path: b"a newer release"
print(register(drive, ()), register(merge, ()))
"""


def test_an_upgrade_under_a_running_process_does_not_change_its_cache_keys():
    before, after = (
        subprocess.check_output([sys.executable, "-c", UPGRADE.format(upgraded=upgraded)])
        for upgraded in (False, True)
    )
    assert before == after
