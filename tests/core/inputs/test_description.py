import doctest

import pytest

from fraudscore.inputs import description
from fraudscore.inputs.description import Inputs


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(description) == (0, 3)


@pytest.mark.parametrize("names", [[], ["a", " A"], ["ID"], [f"f{i}" for i in range(1001)]])
def test_inputs_need_names_of_their_own(names):
    with pytest.raises(ValueError, match="its own name"):
        Inputs.numbers(names)
