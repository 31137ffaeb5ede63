import os

from hypothesis import HealthCheck, Phase, settings


def fuzz(examples):
    """Seeded, and quick to fail too, as nothing is shrunk. KGML_TEST_EFFORT multiplies the number of examples."""
    count = examples * int(os.environ.get("KGML_TEST_EFFORT", 1))
    return settings(
        max_examples=count,
        derandomize=True,
        phases=(Phase.explicit, Phase.generate),
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
