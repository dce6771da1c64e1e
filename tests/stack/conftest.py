from contextlib import closing

import pytest

from tests.kit.drawing import Easel


@pytest.fixture(scope="session")
def easel(tmp_path_factory):
    with closing(Easel(tmp_path_factory.mktemp("easel"))) as easel:
        yield easel
