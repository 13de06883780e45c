import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fraudscore
from fraudscore import artifact
from fraudscore.errors import RowError
from fraudscore.scorers.trees import Trees
from tests.support import ENSEMBLE, GAUSSIAN, chains, same, sample

MODELS = [fraudscore.load(GAUSSIAN), fraudscore.load(ENSEMBLE)]


def random_trees(random, count, d):
    nodes = []

    def grow(leaves):
        at = len(nodes)
        nodes.append((-1, 0.0, 0, 0, random.normal()))
        if leaves > 1:
            share = random.integers(1, leaves)
            split = (random.integers(d), float(random.integers(-4, 5)))
            nodes[at] = (*split, grow(share), grow(leaves - share), random.normal())
        return at

    roots = [grow(random.choice([1, 2, 15, 16, 17, 33, 256])) for _ in range(count)]
    return Trees(np.array(roots), *map(np.array, zip(*nodes, strict=True)), np.array([1.5, -2]))


def walk(trees, row):
    total, contributions = 0.0, np.zeros(len(row))
    for node in trees.roots:
        while (feature := trees.feature[node]) >= 0:
            child = trees.left[node] if row[feature] <= trees.threshold[node] else trees.right[node]
            contributions[feature] += trees.value[child] - trees.value[node]
            node = child
        total += trees.value[node]
    return total * 1.5 - 2, contributions * 1.5


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(1, 70), st.integers(1, 9))
def test_the_tables_give_what_walking_the_trees_gives(seed, count, d):
    random = np.random.default_rng(seed)
    trees, x = random_trees(random, count, d), random.integers(-10, 11, (35, d)) / 2
    scores, contributions = zip(*(walk(trees, row) for row in x), strict=True)
    assert trees.is_sound(d)
    assert same(trees.score(x), scores)
    assert same(trees.explain(x)[1], contributions)


@given(
    st.sampled_from(MODELS), arrays(np.float64, (2, 28), elements=st.floats() | st.floats(-50, 50))
)
def test_any_row_gets_finite_numbers_or_an_error(model, x):
    try:
        scores, (base, contributions) = model.score(x), model.explain(x)
    except RowError:
        assert not (np.abs(x) < 1e100).all()
    else:
        assert np.isfinite([*scores.log2_ratio, base, *contributions.flat]).all()
        assert ((scores.probability >= 0) & (scores.probability <= 1)).all()


@pytest.mark.parametrize("model", MODELS)
def test_the_size_of_the_batch_changes_no_score(model):
    x = sample().values
    assert same(
        np.concatenate([model.score(row[None]).log2_ratio for row in x]), model.score(x).log2_ratio
    )


def test_an_ensemble_of_several_blocks_gives_what_walking_gives():
    random = np.random.default_rng(0)
    trees, x = random_trees(random, 1500, 300), random.integers(-10, 11, (3, 300)) / 2
    scores, contributions = zip(*(walk(trees, row) for row in x), strict=True)
    assert same(trees.score(x), scores)
    assert same(trees.explain(x)[1], contributions)


@pytest.mark.slow
@pytest.mark.parametrize("leaves", [1, 2, 17, 256])
def test_the_largest_artifact_takes_bounded_memory_whatever_its_trees_are_like(leaves):
    trees, x = (
        chains(leaves, 1000, artifact.MAX_BYTES),
        np.random.default_rng(1).normal(size=(1, 1000)),
    )
    assert trees.is_sound(1000)
    tracemalloc.start()
    try:
        score, (_, peak) = trees.score(x), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * artifact.MAX_BYTES
    assert same(score, [walk(trees, x[0])[0]])
