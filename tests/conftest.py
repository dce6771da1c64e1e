import os
import re
import time
from contextlib import closing

import pytest
from hypothesis import settings

from tests.kit.books import Books
from tests.kit.explain import Explainer
from tests.kit.home import Home
from tests.kit.model_server import ModelServer
from tests.kit.pi import Pi
from tests.kit.receiver import PROTOCOLS, Receiver

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def away_from_the_real_home(tmp_path_factory, monkeypatch):
    """Code that runs in this process must find no settings, sessions or ledger of the user's."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("unused-home")))
    for name in list(os.environ):
        if re.match(r"XDG_(CONFIG|STATE|DATA)_|OTEL_|PI_|OPENCLAW_|.*_CODING_AGENT_", name):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def away_from_midnight():
    """Tests write up to a minute into the past, and expect one day in UTC throughout."""
    before, after = 90, 65
    if (into := (time.time() + before) % 86_400) < before + after:
        time.sleep(before + after - into)


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    yield home
    home.close()


@pytest.fixture
def books(tmp_path):
    with closing(Books(tmp_path)) as books:
        yield books


@pytest.fixture
def explain(tmp_path):
    with closing(Explainer(tmp_path)) as explainer:
        yield explainer


@pytest.fixture
def receiver():
    receiver = Receiver().start()
    yield receiver
    receiver.stop()


@pytest.fixture(params=PROTOCOLS)
def idle_receiver(request):
    """A receiver of each protocol, which the test has to start."""
    receiver = Receiver(request.param)
    yield receiver
    receiver.stop()


@pytest.fixture
def models():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
def pi(home, models):
    pi = Pi(home, models)
    yield pi
    pi.close()


@pytest.fixture
def here(home, monkeypatch):
    """A home for the Python API, which goes by this process's environment."""
    with monkeypatch.context() as patch:
        for name in ("HOME", "TZ", "PATH"):
            patch.setenv(name, home.env[name])
        time.tzset()
        yield home
    time.tzset()
