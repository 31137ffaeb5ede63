import pytest

import kgml


@pytest.fixture(scope="session")
def dundee_run(dundee, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published") / "run"
    run = kgml.train("house-sales-prices", source=dundee(), model="xgboost", transform="log", output=folder)
    kgml.explain(run)
    return run
