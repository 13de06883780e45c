"""The rules by which a store's live version changes, on a directory and on a bucket alike.

After a promotion that needed no force, every request that worked before still works and means the
same. So a model may read fewer inputs than the live one, or read them in another order, while the
store keeps the order in which clients send the columns of a tensor.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from fraudscore import artifact
from fraudscore.errors import FraudscoreError, RefusedError
from fraudscore.inputs.names import listing
from fraudscore.model import Model
from fraudscore.store.artifacts import UNUSABLE, Artifacts
from fraudscore.store.directory import Directory
from fraudscore.store.files import Files, is_bucket
from fraudscore.store.listing import Entry, Overview
from fraudscore.store.pointer import Event, Pointer, Trial
from fraudscore.store.pointer_file import PointerFile

# Takes the pointer, and gives the next pointer and the model that the change concerns.
Rule = Callable[[Pointer], tuple[Pointer, Model]]


class Store:
    """Adds, tries, promotes and rolls back versions. Each change returns its version's entry.

    A change is a rule that takes the pointer and gives the next one. It may be applied more than
    once, if another writer gets there first.
    """

    _expected_live: str | None = None
    _expected_revision: int | None = None

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = _files_at(os.fspath(location))
        self.location = self.files.location
        self.artifacts = Artifacts(self.files)
        self.pointer_file = PointerFile(self.files, self.artifacts)

    def expecting(self, live: str | None, revision: int | None = None) -> Store:
        """The same store, but it refuses a change unless the pointer is as the caller last saw it.

        `live` is the version that must be live, and `revision` is the number of events that the
        history must have. None checks nothing.
        """
        store = copy(self)
        store._expected_live, store._expected_revision = live, revision
        return store

    def exists(self) -> bool:
        return bool(self.artifacts.versions() or self.pointer_file.signature())

    def load(self, version: str, *, probe: bool = True) -> Model:
        return self.artifacts.load(version, probe=probe)

    def pointer(self) -> Pointer:
        return self.pointer_file.read()

    def live_event(self, pointer: Pointer | None = None) -> Event:
        if not (trail := (pointer or self.pointer()).trail()):
            raise RefusedError(
                f"the store {self.location} has no live model; give it one with "
                "`fraudscore train` or `fraudscore models add`"
            )
        return trail[0]

    def as_of(self, event: Event, *, probe: bool = True) -> Model:
        """The model that an event made live, with the order of columns that it then had."""
        model = self.load(event.version, probe=probe)
        if event.order and model.inputs.lacking_in(event.order):
            raise RefusedError(f"the pointer {self.pointer_file} is damaged (it lacks a column)")
        return replace(model, order=event.order)

    def last_good(self, *, probe: bool = True) -> Model:
        """The live model or, if it is damaged, the nearest whole one that rollbacks would reach.

        A pretrained model never stands in for one that may be the user's own: it would answer
        with scores that mean nothing for their data.
        """
        passed_own, pointer = False, self.pointer()
        for event in pointer.trail():
            with suppress(*UNUSABLE):
                model = self.as_of(event, probe=probe)
                if not (passed_own and model.metadata.credit):
                    return model.taking(pointer.columns)
            passed_own |= not self.artifacts.is_shipped(event.version)
        return self.as_of(self.live_event(pointer))  # It raises the cause.

    def overview(self) -> Overview:
        """List the versions and the history. This works on a damaged store, to help mend it."""
        try:
            pointer, error = self.pointer(), None
        except RefusedError as damage:
            pointer, error = Pointer.starting_with(None), str(damage)
        versions = self.artifacts.versions()
        unlisted = {event.version for event in pointer.history} - versions.keys()
        versions |= dict.fromkeys(filter(self.artifacts.is_shipped, unlisted))  # Retired ones.
        entries = [self.artifacts.entry(v, versions[v]).under(pointer) for v in sorted(versions)]
        earlier = next((event.version for event in pointer.trail()[1:]), None)
        return Overview(pointer.live, entries, pointer.history, error, pointer.trial, earlier)

    def add(self, data: bytes) -> Entry:
        """Keep an artifact. It becomes live only if nothing is."""
        model = artifact.decode(data)

        def rule(pointer: Pointer) -> tuple[Pointer, Model]:
            return pointer if pointer.live else pointer.after("promote", model), model

        self.pointer_file.create()
        with self.files.writing():
            self.artifacts.keep(model.version, data)
        with suppress(RefusedError):  # Adding is allowed while the pointer awaits mending.
            return self._change(rule)
        return Entry.of(model)

    def promote(self, version: str, *, force: bool = False) -> Entry:
        model = self.load(version)

        def rule(pointer: Pointer) -> tuple[Pointer, Model]:
            if pointer.live == version:
                return pointer.with_trial(None), model
            # Even under force, a tensor keeps its meaning whenever it holds every input.
            successor = model.taking(pointer.columns)
            if not force and (obstacle := self._obstacle(pointer, model)):
                v2 = ", and a V2 tensor would have other columns" * (
                    successor.columns != pointer.columns
                )
                raise RefusedError(
                    f"{version} {obstacle}. Requests that work now would fail{v2}; once "
                    f"clients are ready, run `fraudscore models promote {version} --force` "
                    "(HTTP: ?force=true)"
                )
            return pointer.after("promote", successor), model

        return self._change(rule, mend=force)

    def start_trial(self, version: str, share: float) -> Entry:
        """Put a version on trial, in place of any other, or change its share."""
        if not 0 <= share <= 1:
            raise FraudscoreError(f"a share is from 0 to 1, as 0.05 is 5%; found {share:g}")
        model = self.load(version)

        def rule(pointer: Pointer) -> tuple[Pointer, Model]:
            if version == self.live_event(pointer).version:
                raise RefusedError(f"{version} is live; a trial is of another version")
            if obstacle := self._obstacle(pointer, model):
                raise RefusedError(
                    f"{version} {obstacle}. A trial scores the requests that the live model gets, "
                    "so it cannot be forced"
                )
            return pointer.with_trial(Trial(version, share)), model

        return self._change(rule)

    def stop_trial(self) -> Entry:
        """End the trial, if there is one. Returns the live version's entry."""
        pointer = self.pointer_file.change(
            lambda before: (self._as_expected(before).with_trial(None), before), mend=False
        )
        try:
            return Entry.of(self.as_of(self.live_event(pointer))).under(pointer)
        except FraudscoreError as error:
            raise RefusedError(f"no trial is running now, but {error}") from None

    def rollback(self) -> Entry:
        def rule(pointer: Pointer) -> tuple[Pointer, Model]:
            if len(trail := pointer.trail()) < 2:
                raise RefusedError("there is no earlier version to roll back to")
            try:
                model = self.as_of(trail[1])
            except UNUSABLE as error:
                raise RefusedError(f"{error}; add it again, or promote another version") from None
            return pointer.after("rollback", model), model

        return self._change(rule)

    def set_thresholds(self, block: float | None, review: float | None) -> Entry:
        """Derive a version from the live one and promote it."""

        def rule(pointer: Pointer) -> tuple[Pointer, Model]:
            live = self.as_of(self.live_event(pointer))
            data = artifact.encode(live.with_thresholds(block, review))
            model = replace(artifact.decode(data), order=live.order)
            if (model.threshold, model.review_threshold) == (live.threshold, live.review_threshold):
                return pointer.with_trial(None), live
            self.artifacts.keep(model.version, data)
            return pointer.after("promote", model), model

        self.pointer_file.create()
        return self._change(rule)

    def _change(self, rule: Rule, *, mend: bool = False) -> Entry:
        def checked(before: Pointer) -> tuple[Pointer, Entry]:
            self._as_expected(before)
            with suppress(*UNUSABLE):  # A format 1 pointer does not say which inputs take blanks.
                live = self.load(str(before.live), probe=False)
                before = structs.replace(before, inputs=live.inputs)
            after, model = rule(before)
            entry = Entry.of(model).under(after)
            if after.live != before.live and (before.live or len(self.artifacts.versions()) > 1):
                entry = entry.following(before, model)
            if entry.live or entry.share is not None:
                entry = entry.starting_to_count(before, model)
            return after, entry

        return self.pointer_file.change(checked, mend=mend)

    def _as_expected(self, pointer: Pointer) -> Pointer:
        if (live := self._expected_live) is not None and live != pointer.live:
            raise RefusedError(
                f"the live version is {pointer.live}, not {listing([live])}, so nothing was "
                "changed; see `fraudscore models list`"
            )
        if self._expected_revision not in (None, len(pointer.history)):
            raise RefusedError(
                "the models have changed since you looked, so nothing was done; look again"
            )
        return pointer

    def _obstacle(self, pointer: Pointer, model: Model) -> str | None:
        if pointer.live is None:
            return None
        # If neither the pointer nor the artifact gives the live inputs, loading raises the cause.
        return model.inputs.obstacle_after(pointer.inputs or self.load(pointer.live).inputs)


def _files_at(location: str) -> Files:
    if not is_bucket(location):
        return Directory(Path(location))
    try:
        from fraudscore.store.bucket import Bucket
    except ModuleNotFoundError:
        raise FraudscoreError(
            "a bucket needs the s3 extra, fraudscore[s3]; in a checkout, run: pip install '.[s3]'"
        ) from None
    return Bucket(location)
