"""Set-up shared by the tests and the docstring examples."""

import os

for threads in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):  # small fits are quickest on one
    os.environ.setdefault(threads, "1")
os.environ["MPLBACKEND"] = "Agg"

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

import probreg as pr  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _docstring_examples(request, doctest_namespace):
    """An example sees ``pr``, and writes its files to a scratch folder."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["pr"] = pr
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
