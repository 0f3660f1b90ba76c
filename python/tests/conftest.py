"""A small kernel with its inputs, and the real `probe` command."""

import subprocess

import numpy as np
import pytest

import probe

pytest_plugins = ["pytester"]


def kernel(T, q):
    T += 2500 * q  # as real kernels do, it writes into an argument
    return {"T": T, "flux": np.cumsum(q * T, axis=0)}


def make_inputs(shape=(12, 700)):
    random = np.random.default_rng(0)
    return {"T": 250 + 40 * random.random(shape), "q": 1e-3 * random.random(shape)}


def command(*arguments, status=0):
    done = subprocess.run(["probe", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def wrong(verdict):
    """The names of all that fails a verdict."""
    return {own.variable for own in [*verdict.failures, *verdict.mismatches]}


@pytest.fixture(scope="session")
def baseline():
    return probe.derive(kernel, make_inputs())


@pytest.fixture
def good():
    return kernel(**make_inputs())


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
