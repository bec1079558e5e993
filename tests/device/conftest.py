import pytest

from tests.device.backend import install


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    install(monkeypatch)
