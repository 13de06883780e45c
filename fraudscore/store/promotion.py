"""The rules by which a store's live version changes.

After a promotion that needed no force, every request that worked before still works and means the
same. So a model may read fewer inputs than the live one, or read them in another order, while the
store keeps the order in which clients send the columns of a tensor.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

import msgspec

from fraudscore import artifact
from fraudscore.errors import ArtifactError, FraudscoreError, RefusedError, UnknownVersionError
from fraudscore.inputs.description import Inputs
from fraudscore.inputs.names import fold, listing
from fraudscore.model import Model
from fraudscore.store.directory import Directory
from fraudscore.store.listing import DamagedEntry, Entry, Overview
from fraudscore.store.pointer import Event, Pointer, Trial


class Store(Directory):
    """Adds, promotes and rolls back versions. Each change returns the entry of its version."""

    def pointer(self) -> Pointer:
        try:
            return Pointer.decode(self.pointer_path.read_bytes())
        except FileNotFoundError:
            # A checkout starts with no pointer. Beside a user's own artifacts, one has been lost.
            if all(map(self.is_shipped, versions := self.versions())):
                gaussians = (version for version in versions if version.startswith("gaussian"))
                return Pointer.starting_with(next(gaussians, None))
            problem = "is missing"
        except FraudscoreError as error:
            problem = str(error)
        raise RefusedError(
            f"the pointer {self.pointer_path} {problem}; restore it, or start a new one with "
            "`fraudscore models promote VERSION --force`"
        )

    def live_event(self) -> Event:
        if not (trail := self.pointer().trail()):
            raise RefusedError(
                f"the store {self.directory} has no live model; give it one with "
                "`fraudscore train` or `fraudscore models add`"
            )
        return trail[0]

    def as_of(self, event: Event, *, probe: bool = True) -> Model:
        """The model that an event made live, with the order of columns that it then had."""
        model = self.load(event.version, probe=probe)
        if event.order and model.inputs.lacking_in(event.order):
            raise RefusedError(f"the pointer {self.pointer_path} is damaged (it lacks a column)")
        return replace(model, order=event.order)

    def last_good(self, *, probe: bool = True) -> Model:
        """The live model or, if it is damaged, the nearest whole one that rollbacks would reach.

        A pretrained model never stands in for one that may be the user's own: it would answer
        with scores that mean nothing for their data.
        """
        passed_own, pointer = False, self.pointer()
        for event in pointer.trail():
            with suppress(ArtifactError, UnknownVersionError):
                model = self.as_of(event, probe=probe)
                if not (passed_own and model.metadata.credit):
                    return model.taking(pointer.columns)
            passed_own |= not self.is_shipped(event.version)
        return self.as_of(self.live_event())  # It raises the cause.

    def overview(self) -> Overview:
        """It works on a damaged store too, to help mend it."""
        try:
            pointer, error = self.pointer(), None
        except RefusedError as damage:
            pointer, error = Pointer.starting_with(None), str(damage)
        entries: list[Entry | DamagedEntry] = []
        retired = (e.version for e in pointer.history if self.is_shipped(e.version))
        for version in sorted({*self.versions(), *retired}):
            try:
                entries.append(_entry(pointer, self.load(version, probe=False)))
            except FraudscoreError as damage:
                entries.append(DamagedEntry(version, str(damage), version == pointer.live))
        earlier = next((event.version for event in pointer.trail()[1:]), None)
        return Overview(pointer.live, entries, pointer.history, error, pointer.trial, earlier)

    def add(self, data: bytes) -> Entry:
        """Keep an artifact. It becomes live only if nothing is."""
        model = artifact.decode(data)
        self.directory.mkdir(parents=True, exist_ok=True)
        with self._writing():
            self._keep(model.version, data)
            try:
                pointer = self.pointer()
            except RefusedError:  # Adding is allowed while the pointer awaits mending.
                return Entry.of(model, live=False)
            return _entry(pointer, model) if pointer.live else self._move(pointer, "promote", model)

    def promote(self, version: str, *, force: bool = False, from_: str | None = None) -> Entry:
        model = self.load(version)
        with self._writing():
            try:
                pointer = self.pointer()
            except RefusedError:
                if not force:
                    raise
                with suppress(FileNotFoundError):
                    damaged = self.pointer_path.read_bytes()
                    self._write(self.directory / "live.json.damaged", damaged)
                pointer = Pointer.starting_with(None)
            _check_live(pointer, from_)
            if pointer.live == version:
                return self._try(pointer, None, model)
            if pointer.live and (live := self._live_inputs(pointer, force=force)):
                pointer = msgspec.structs.replace(pointer, inputs=live)
                # Even under force, a tensor keeps its meaning whenever it holds every input.
                model = model.taking(pointer.columns)
                if not force and (obstacle := model.inputs.obstacle_after(live)):
                    v2 = ", and a V2 tensor would have other columns" * (
                        model.columns != pointer.columns
                    )
                    raise RefusedError(
                        f"{version} {obstacle}. Requests that work now would fail{v2}; once "
                        f"clients are ready, run `fraudscore models promote {version} --force` "
                        "(HTTP: ?force=true)"
                    )
            return self._move(pointer, "promote", model)

    def start_trial(self, version: str, share: float, *, from_: str | None = None) -> Entry:
        """Put a version on trial, in place of any other, or change its share."""
        if not 0 <= share <= 1:
            raise FraudscoreError(f"a share is from 0 to 1, as 0.05 is 5%; found {share:g}")
        model = self.load(version)
        with self._writing():
            _check_live(pointer := self.pointer(), from_)
            if version == self.live_event().version:
                raise RefusedError(f"{version} is live; a trial is of another version")
            live = self._live_inputs(pointer, force=False)
            if live and (obstacle := model.inputs.obstacle_after(live)):
                raise RefusedError(
                    f"{version} {obstacle}. A trial scores the requests that the live model gets, "
                    "so it cannot be forced"
                )
            return self._try(pointer, Trial(version, share), model)

    def stop_trial(self) -> Entry:
        """End the trial, if there is one. Returns the live version's entry."""
        with self._writing():
            return self._try(self.pointer(), None, self.as_of(self.live_event()))

    def rollback(self, *, from_: str | None = None) -> Entry:
        with self._writing():
            _check_live(pointer := self.pointer(), from_)
            if len(trail := pointer.trail()) < 2:
                raise RefusedError("there is no earlier version to roll back to")
            try:
                model = self.as_of(trail[1])
            except FraudscoreError as error:
                raise RefusedError(f"{error}; add it again, or promote another version") from None
            return self._move(pointer, "rollback", model)

    def set_thresholds(
        self, block: float | None, review: float | None, *, from_: str | None = None
    ) -> Entry:
        """Derive a version from the live one and promote it."""
        with self._writing():
            _check_live(pointer := self.pointer(), from_)
            live = self.as_of(self.live_event())
            data = artifact.encode(live.with_thresholds(block, review))
            model = replace(artifact.decode(data), order=live.order)
            if (model.threshold, model.review_threshold) == (live.threshold, live.review_threshold):
                return self._try(pointer, None, live)
            self._keep(model.version, data)
            return self._move(pointer, "promote", model)

    def _live_inputs(self, pointer: Pointer, *, force: bool) -> Inputs | None:
        """The artifact is asked first, because a pointer of format 1 says nothing of blanks."""
        try:
            return self.load(str(pointer.live), probe=False).inputs
        except FraudscoreError:
            if pointer.inputs or force:
                return pointer.inputs
            raise

    def _keep(self, version: str, data: bytes) -> None:
        # The pointer comes first, so that artifacts without one always mean that it was lost.
        if not self.pointer_path.exists():
            with suppress(RefusedError):
                self._write(self.pointer_path, self.pointer().encode())
        try:
            self.load(version, probe=False)
        except FraudscoreError:
            self._write(self.path(version), data)

    def _try(self, pointer: Pointer, trial: Trial | None, model: Model) -> Entry:
        if (changed := pointer.with_trial(trial)) != pointer:
            self._write(self.pointer_path, changed.encode())
        return _entry(changed, model)

    def _move(
        self, pointer: Pointer, action: Literal["promote", "rollback"], model: Model
    ) -> Entry:
        self._write(self.pointer_path, pointer.after(action, model).encode())
        is_first = not pointer.live and len(self.versions()) == 1
        is_same = list(map(fold, model.columns)) == list(map(fold, pointer.columns))
        obstacle = pointer.inputs and model.inputs.obstacle_after(pointer.inputs)
        breaks = obstacle and (
            f"Requests that worked with {pointer.live} may now fail, because {model.version} "
            + obstacle.partition("; train it")[0].replace("the live model", str(pointer.live))
        )
        return Entry.of(model, live=True, columns_changed=not (is_first or is_same), breaks=breaks)


def _check_live(pointer: Pointer, expected: str | None) -> None:
    if expected is not None and expected != pointer.live:
        raise RefusedError(
            f"the live version is {pointer.live}, not {listing([expected])}, so nothing was "
            "changed; see `fraudscore models list`"
        )


def _entry(pointer: Pointer, model: Model) -> Entry:
    if model.version == pointer.live:
        return Entry.of(replace(model, order=pointer.order), live=True)
    if (trial := pointer.trial) and trial.version == model.version:
        return Entry.of(model.taking(pointer.columns), live=False, share=trial.share)
    return Entry.of(model, live=False)
