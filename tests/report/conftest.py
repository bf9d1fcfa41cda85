import pytest
from browser import headless_browser, open_page  # noqa: F401
from small_runs import write_corpus

import undup


@pytest.fixture(scope="session")
def report_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("browser")
    undup.run(write_corpus(directory / "corpus"), directory / "out")
    return directory / "out" / "report.html"


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
def width(request):
    return request.param
