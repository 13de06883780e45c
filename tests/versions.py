"""Three small artifacts with the same features, to swap between."""

from fraudscore import artifact
from tests.support import made_up, trained

ARTIFACTS = [artifact.encode(trained(made_up(seed=seed))) for seed in range(3)]
VERSIONS = [artifact.decode(data).version for data in ARTIFACTS]
