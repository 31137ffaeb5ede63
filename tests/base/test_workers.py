import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pandas as pd
import pytest

import kgml
from kgml.base.workers import Workers
from tests.runs import planted_run
from tests.servers import free_port

distributed = pytest.importorskip("distributed")


def start(stack, *arguments):
    call = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    process = stack.enter_context(
        subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    )
    stack.callback(process.kill)
    return process


def test_a_cluster_gives_the_local_numbers_though_a_worker_dies(tmp_path):
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    options = {"model": "ols,xgboost", "seeds": 4}
    with ExitStack() as stack:
        start(stack, "scheduler", "--port", str(port), "--dashboard-address", "127.0.0.1:0")
        workers = [start(stack, "worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, timeout=90, set_as_default=False))
        client.wait_for_workers(2, timeout=90)

        def kill_one_at_work():
            deadline = time.monotonic() + 90
            while not all(len(tasks) > 1 for tasks in client.processing().values()):
                if time.monotonic() > deadline:
                    return
                time.sleep(0.01)
            workers[0].kill()

        killer = threading.Thread(target=kill_one_at_work)
        killer.start()
        spread = planted_run(tmp_path / "spread", scheduler=address, **options)
        killer.join()
        assert workers[0].poll() is not None
        explained = kgml.explain(spread, scheduler=address).values
    local = planted_run(tmp_path / "local", jobs=1, **options)
    pd.testing.assert_frame_equal(spread.predictions, local.predictions)
    pd.testing.assert_frame_equal(spread.scores, local.scores)
    pd.testing.assert_frame_equal(explained, kgml.explain(local, jobs=1).values)


@pytest.mark.parametrize(("cells", "abreast"), [(100, 4), (10**7, 2), (10**9, 1)])
def test_small_tasks_run_abreast_and_share_the_threads(monkeypatch, cells, abreast):
    monkeypatch.setattr(Workers, "threads", 4)
    together = threading.Barrier(abreast, timeout=30)

    def task(shared, number, threads):
        together.wait()
        return shared + number, threads

    assert list(Workers().map(task, 10, range(8), cells)) == [(10 + n, 4 // abreast) for n in range(8)]


def test_fits_abreast_give_the_numbers_of_fits_in_turn(tmp_path, monkeypatch):
    models = "ols,xgboost,graphsage,gwr,ensemble"
    in_turn = planted_run(tmp_path / "one", model=models, folds=3, jobs=1)
    monkeypatch.setattr(Workers, "threads", 3)
    assert planted_run(tmp_path / "three", model=models, folds=3).predictions.equals(in_turn.predictions)
