"""Signals, threads, forks, and the command's start."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
from conftest import generate
from numpy.testing import assert_array_equal

import focalboost as fb

# Far more rounds than any test would wait for.
ENDLESS = {"n_estimators": 1_000_000, "learning_rate": 1e-6, "max_depth": 2}


@pytest.fixture(autouse=True)
def _interruptible():
    """A shell starts its background jobs with Ctrl-C ignored, and their children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("call", ["fit", "tune"])
def test_ctrl_c_stops_the_work_while_another_thread_runs(engine, call):
    """The timer's thread can raise the signal only if the GIL is released."""
    x, y = generate(100_000)
    fit, tune = fb.FocalBoostClassifier(engine=engine, **ENDLESS).fit, fb.tune
    work = {"fit": lambda: fit(x, y), "tune": lambda: tune(x, y, engine=engine, progress=False, **ENDLESS)}[call]
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        work()


def test_signals_are_handled_during_a_long_prediction():
    """Signals that wait for the end of the call are handled once, together."""
    x, y = generate(2000)
    model, handled = fb.FocalBoostClassifier(n_estimators=2000, learning_rate=0.001, n_jobs=1).fit(x, y), []
    before = signal.signal(signal.SIGALRM, lambda _, frame: handled.append(frame.f_code.co_name))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        model.decision_function(np.broadcast_to(x[0], (400_000, 6)))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert handled.count("_predict") > 4


def test_trying_many_thread_counts_leaves_few_threads():
    (x, y), before = generate(40_000), psutil.Process().num_threads()
    for n_jobs in range(2, 41):
        fb.FocalBoostClassifier(n_estimators=1, n_jobs=n_jobs).fit(x, y)
    assert psutil.Process().num_threads() <= before + 4 * min(os.cpu_count(), 40)


def margins(engine):
    x, y = generate(40_000)
    return fb.FocalBoostClassifier(engine=engine, n_estimators=3, n_jobs=2).fit(x, y).decision_function(x)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_trains_after_its_parent_has(engine):
    expected = margins(engine)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(margins, [engine]).get(120), expected)


def test_ctrl_c_stops_the_command(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("a,label\n" + "".join(f"{row},{row % 7 == 0}\n" for row in range(100_000)))
    train = ["train", file, "--model", tmp_path / "m.json", "--n-estimators", "1000000"]
    with subprocess.Popen([sys.executable, "-m", "focalboost", *train], stderr=subprocess.PIPE) as process:
        try:
            assert b"rows" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()


def test_the_command_imports_nothing_heavy_and_passes_on_its_status():
    run = subprocess.run([sys.executable, "-X", "importtime", "-m", "focalboost", "nonsense"], capture_output=True)
    imported = {line.split(b"|")[-1].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 2
    assert b"focalboost._core" in imported
    assert imported.isdisjoint([b"numpy", b"sklearn", b"optuna", b"xgboost"])
