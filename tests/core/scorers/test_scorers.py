import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fraudscore
from fraudscore.errors import RowError
from fraudscore.scorers.trees import Trees
from tests.support import ENSEMBLE, GAUSSIAN, same, sample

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
    x = sample().x
    assert same(
        np.concatenate([model.score(row[None]).log2_ratio for row in x]), model.score(x).log2_ratio
    )
