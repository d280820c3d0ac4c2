import pytest
from real_lab import RealLab


@pytest.fixture
def real(tmp_path):
    return RealLab(tmp_path)
