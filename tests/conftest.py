import os
import shutil

import pytest
from hypothesis import settings
from support import TINY

import fedmt

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FEDMT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, private_cache):
    return fedmt.train(TINY, out=tmp_path_factory.mktemp("tiny") / "run")


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, private_cache):
    """Trained long enough to output words, so that comparisons of its translations are not vacuous."""
    overrides = ["model.width=32", "model.layers=2", "budget.batches=500", "strategy.optimizer.lr=0.01"]
    return fedmt.train(TINY, overrides, out=tmp_path_factory.mktemp("trained") / "run")


@pytest.fixture
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("needs Chromium and its driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = [
        "headless",
        "disable-gpu",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ]
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium has no sandbox for root
    for flag in flags + ["no-sandbox"] * is_root:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def generator(trained_run):
    return fedmt.load_translator(trained_run, "cpu").generator


@pytest.fixture(scope="module")
def upstream_model(trained_run):
    from fedmt.exporting.transformers_format import convert_to_transformers

    return convert_to_transformers(trained_run).model
