"""The tree scorer: the sum of the leaves that a row reaches."""

from collections.abc import Callable
from functools import cached_property

from fraudscore.arrays import Floats
from fraudscore.scorers.nodes import Nodes


class Trees(Nodes):
    """An ensemble's trees, which build their scoring tables when they are first used."""

    @cached_property
    def _run(self) -> Callable[[Floats, bool], tuple[Floats, Floats]]:
        # Imported here because numba doubles the memory of a process that serves a Gaussian.
        from fraudscore.scorers.leaf_tables import LeafTables

        return LeafTables(self).run

    def score(self, x: Floats) -> Floats:
        """(n, d) finite rows to (n,) scores."""
        return self._run(x, False)[0]

    def explain(self, x: Floats) -> tuple[float, Floats]:
        """The base and (n, d) contributions: each split credits its feature with the change in
        `value` along the row's path (Saabas's method)."""
        slope, offset = self.affine.tolist()
        base = float(self.value[self.roots].sum()) * slope + offset
        return base, self._run(x, True)[1]
