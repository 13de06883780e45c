"""The file that holds a store's pointer: reading it, and changing it without losing a change."""

import random
import time
from collections.abc import Callable
from contextlib import suppress

from fraudscore.errors import FraudscoreError, RefusedError
from fraudscore.store.artifacts import Artifacts
from fraudscore.store.files import Files, Stored
from fraudscore.store.pointer import Pointer

NAME = "live.json"
ATTEMPTS = 50


class PointerFile:
    """A store's `live.json`. One that is damaged or lost raises RefusedError."""

    def __init__(self, files: Files, artifacts: Artifacts) -> None:
        self._files, self._artifacts = files, artifacts

    def __str__(self) -> str:
        return f"{self._files.location}/{NAME}"

    def signature(self) -> object:
        return self._files.signature(NAME)

    def read(self) -> Pointer:
        return self._decode(self._files.read(NAME))

    def create(self) -> None:
        """Write the pointer if there is none.

        This comes before a store's first artifact, so artifacts with no pointer mean a lost one.
        """
        with self._files.writing(), suppress(RefusedError):
            if self.signature() is None:
                self._files.replace(NAME, None, self.read().encode())

    def change[T](self, rule: Callable[[Pointer], tuple[Pointer, T]], *, mend: bool) -> T:
        """Apply a rule, which gives the next pointer and a result, and return that result.

        With `mend`, a damaged pointer is set aside and the rule starts from an empty one.
        """
        for attempt in range(ATTEMPTS):
            with self._files.writing():
                stored, damaged = self._files.read(NAME), None
                try:
                    before = self._decode(stored)
                except RefusedError:
                    if not mend:
                        raise
                    before, damaged = Pointer.starting_with(None), stored
                after, result = rule(before)
                if damaged:
                    self._files.write(f"{NAME}.damaged", damaged.data)
                if after.history == before.history or self._replace(stored, after):
                    return result
            time.sleep(random.uniform(0, 0.02 * min(attempt + 1, 10)))
        raise RefusedError(f"other writers keep changing {self}, so nothing was changed; try again")

    def _replace(self, stored: Stored | None, pointer: Pointer) -> bool:
        if self._files.replace(NAME, stored, pointer.encode()):
            return True
        # If the answer to a write is lost, it is sent again and then refused because of itself.
        return self.read().history[: len(pointer.history)] == pointer.history

    def _decode(self, stored: Stored | None) -> Pointer:
        if stored:
            try:
                return Pointer.decode(stored.data)
            except FraudscoreError as error:
                problem = str(error)
        # A checkout starts with no pointer. Beside a user's own artifacts, one has been lost.
        elif all(map(self._artifacts.is_shipped, versions := self._artifacts.versions())):
            gaussians = (version for version in versions if version.startswith("gaussian"))
            return Pointer.starting_with(next(gaussians, None))
        elif self.signature():  # The store's first writer has just come.
            return self.read()
        else:
            problem = "is missing"
        raise RefusedError(
            f"the pointer {self} {problem}; restore it, or start a new one with "
            "`fraudscore models promote VERSION --force`"
        )
