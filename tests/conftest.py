import shutil
import time

import pytest
from hypothesis import settings

from history import make_history
from lab import ROOT, Lab, QuickLab, git
from real_lab import RealLab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def lab(tmp_path):
    return QuickLab(tmp_path / "my étude")


@pytest.fixture
def clone(lab, engine):
    """The lab is a checkout that passes for llama.cpp's."""
    git(lab.folder, "clone", engine["git"], ".")
    lab.write("ggml/.keep", "")
    lab.write("model.gguf", "weights")
    return lab


@pytest.fixture
def real(tmp_path):
    return RealLab(tmp_path)


@pytest.fixture
def away(tmp_path):
    """Another folder on the checkout's store, which measures afresh."""
    env = {"LLAMA_ASSAY_STORE": str(ROOT / "results"), "LLAMA_ASSAY_LABEL": str(time.time())}
    return Lab(tmp_path / "away", env)


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """The miniature engine as a study's source."""
    folder = tmp_path_factory.mktemp("engine") / "repository"
    shutil.copytree(ROOT / "tests" / "engine", folder)
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "The engine")
    git(folder, "tag", "-a", "v1", "-m", "v1")
    return {"git": str(folder), "commit": git(folder, "rev-parse", "HEAD").strip()}


@pytest.fixture(scope="module")
def repository(tmp_path_factory, engine):
    return make_history(tmp_path_factory.mktemp("history"), engine)
