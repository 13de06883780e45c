"""Following a store or an artifact file, and swapping the live model when it changes.

The watcher polls, because buckets and some mounted file systems send no events.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from app.runtime.handover import Handover, Packed
from app.runtime.live import Live
from app.runtime.metrics import LOAD_FAILURES, SWAPS, Metrics
from app.runtime.overrides import check_swap, is_absurd, override_notes
from app.settings import Settings
from fraudscore import artifact
from fraudscore.errors import FraudscoreError, RefusedError
from fraudscore.inputs.names import fold
from fraudscore.model import Model
from fraudscore.store import locations
from fraudscore.store.directory import file_signature
from fraudscore.store.files import UnreachableError, is_bucket
from fraudscore.store.promotion import Store

if TYPE_CHECKING:
    from app.runtime.judging.live_trial import LiveTrial

POLL_SECONDS = 0.1
BUCKET_POLL_SECONDS = 0.5  # Each look is one HEAD request for the pointer.
RETRY_SECONDS = 5  # A failure can pass with no change to the file, as when a mount comes back.

logger = logging.getLogger("fraudscore")


class Watcher:
    """Keeps `live` at the model, and the trial, that the files name.

    It loads on a thread of its own, and publishes by replacing that one reference.
    """

    def __init__(
        self, settings: Settings, metrics: Metrics, check_history: Callable[[Model], None]
    ) -> None:
        self._settings, self._metrics, self._check_history = settings, metrics, check_history
        self.live: Live | None = None
        self.load_error: str | None = None
        self.store: Store | None = None
        self._source = ""  # The store, or the one file.
        self._file: Path | None = None  # The artifact that should be live, unless in a bucket.
        self._seen: object = None  # The signatures of the pointer and of that file.
        self._verified: object = None  # The event whose model is served, and its file's signature.
        self._retry_at = 0.0
        self._had_pointer = False
        self._served: set[str] = set()
        self._loading = threading.Lock()

    def first_model(self, *, probe: bool = True) -> Model:
        """The model to start with. Raises FraudscoreError if nothing is usable."""
        source = os.fspath(self._settings.models or locations.default())
        if is_bucket(source):
            self._open(source, is_store=True)
        else:
            self._open(str(Path(source).absolute()), is_store=os.path.isdir(source))
        if not self.store:
            self._check_history(model := artifact.read(Path(self._source), probe=probe))
            return model
        model = self.store.last_good(probe=probe)
        self._had_pointer = self.store.pointer_file.signature() is not None
        if not self._suits(model):  # Running replicas refused it too, and serve an earlier one.
            for event in self.store.pointer().trail()[1:]:
                with suppress(FraudscoreError):
                    earlier = self.store.as_of(event, probe=probe)
                    if earlier.columns == model.columns and self._suits(earlier):
                        return earlier
            self._check_history(model)
        return model

    def start(self, stop: threading.Event) -> None:
        handover = Handover.read(self._settings.handover)
        model, trial = self._take_over(handover) if handover else (self.first_model(), None)
        which = "the pretrained model" if model.metadata.credit else "the model"
        source = f"the store {self._source}" if self.store else self._source
        logger.info("Serving %s %s from %s", which, model.version, source)
        self._publish(model, trial)
        self.check()  # If the store names another model, load it now or report why not.
        threading.Thread(target=self._poll, args=[stop], name="watcher", daemon=True).start()

    def check(self) -> None:
        """Load the models if their files have changed. Any failure leaves the old one serving."""
        with self._loading:
            try:
                self._check()
            except UnreachableError as error:
                self._seen = None  # So that the first look that succeeds reads the pointer.
                self._report(error, is_new=self.load_error is None)

    def _check(self) -> None:
        # A file's signature is taken before it is read, so a change in between is seen later.
        before, self._seen = self._seen, (seen := self._signature())
        if seen == before and not (self.load_error and time.monotonic() >= self._retry_at):
            return
        try:
            self._follow(seen[0])
        except UnreachableError:
            raise
        except Exception as error:  # Whatever it is, the watcher must outlive it.
            time.sleep(0.05)
            if self._signature() == self._seen:  # Otherwise the file is still being written.
                self._report(error, is_new=seen != before)
            return
        if self.load_error:
            logger.info("The model loads again")
        self.load_error = None

    def _follow(self, pointer_signature: object) -> None:
        """Publish the live model and the trial together, or as much of them as can be used."""
        assert self.live
        model, trial = self.live.model, self.live.trial
        if not (store := self.store):
            successor = artifact.read(Path(self._source))
            if successor.version not in self._served:  # A rollback is not checked.
                _check_successor(successor, model)
            self._publish(self._accept(successor), None)
            return
        if self._had_pointer and pointer_signature is None:
            raise FraudscoreError(f"the pointer {store.pointer_file} is missing")
        self._had_pointer = pointer_signature is not None
        event = store.live_event(pointer := store.pointer())
        if not store.files.is_remote:
            self._file = Path(store.location, store.artifacts.name(event.version))
        file = self._file and file_signature(self._file)
        self._seen = pointer_signature, file
        if trial and trial.named != pointer.trial:
            trial = None  # It has ended or changed, whether or not the rest can be followed.
        try:
            if (event, file) != self._verified:
                model, self._verified = self._accept(store.as_of(event)), (event, file)
            if pointer.trial and not (trial and model is self.live.model):
                trial = None
                tried = self._load_trial(store, pointer.trial.version)
                trial = self._beside(model, tried, pointer.trial.share)
        finally:
            self._publish(model, trial)

    def _accept(self, model: Model) -> Model:
        """Check a successor and return it, or return the live model if the two are the same."""
        assert self.live
        old = self.live.model
        check_swap(old, model, self._settings)
        self._check_history(model)
        return old if (old.version, old.columns) == (model.version, model.columns) else model

    def _load_trial(self, store: Store, version: str) -> Model:
        if (old := self.live and self.live.trial) and old.model.version == version:
            return old.model
        try:
            self._check_history(model := store.load(version))
        except UnreachableError:  # It is no fault of the trial's, and is retried at the next look.
            raise
        except FraudscoreError as error:
            raise FraudscoreError(f"the trial of {version} is not running: {error}") from None
        return model

    def _beside(self, live: Model, tried: Model, share: float) -> LiveTrial:
        from app.runtime.judging.live_trial import LiveTrial  # Only a trial pays for its imports.

        return LiveTrial.beside(live, tried, share, self._settings)

    def _publish(self, model: Model, trial: LiveTrial | None) -> None:
        old = self.live
        is_swap, old_trial = not (old and old.model is model), old.trial if old else None
        if not is_swap and trial is old_trial:
            return
        self._served.add(model.version)
        if self._settings.handover:
            self._hand_over(model, trial, self._settings.handover)
        self.live = Live(model, self._settings, trial)
        if is_swap:
            for note in override_notes(model, self._settings):
                logger.warning(note)
            if old:
                self._metrics.counts[SWAPS] += 1
                logger.info("Now serving %s", model.version)
        if trial:
            logger.info("Trying %s with a share of %g", trial.model.version, trial.share)
        elif old_trial:
            logger.info("The trial of %s has ended", old_trial.model.version)

    def _report(self, error: Exception, *, is_new: bool) -> None:
        self._retry_at = time.monotonic() + RETRY_SECONDS
        cause = str(error) if isinstance(error, FraudscoreError | OSError) else repr(error)
        self._metrics.counts[LOAD_FAILURES] += is_new
        if cause != self.load_error and self.live:
            logger.error("Still serving %s: %s", self.live.model.version, " ".join(cause.split()))
        self.load_error = cause

    def _open(self, source: str, *, is_store: bool) -> None:
        self._source = source
        self.store, self._file = (Store(source), None) if is_store else (None, Path(source))

    def _suits(self, model: Model) -> bool:
        with suppress(RefusedError):
            self._check_history(model)
            return not is_absurd(model, self._settings)
        return False

    def _take_over(self, handover: Handover) -> tuple[Model, LiveTrial | None]:
        self._open(handover.source, is_store=handover.is_store)
        self._had_pointer, self._served = handover.had_pointer, handover.served
        model = handover.live.model()
        if not handover.trial:
            return model, None
        packed, share = handover.trial
        return model, self._beside(model, packed.model(), share)

    def _hand_over(self, model: Model, trial: LiveTrial | None, path: Path) -> None:
        try:
            state = (self._source, bool(self.store), self._had_pointer, self._served)
            tried = (Packed.of(trial.model), trial.share) if trial else None
            Handover(*state, Packed.of(model), tried).write(path)
        except (OSError, FraudscoreError) as error:
            logger.warning("A new worker may not start with %s: %s", model.version, error)

    def _poll(self, stop: threading.Event) -> None:
        is_remote = self.store and self.store.files.is_remote
        while not stop.wait(BUCKET_POLL_SECONDS if is_remote else POLL_SECONDS):
            self.check()

    def _signature(self) -> tuple[object, object]:
        pointer = self.store and self.store.pointer_file.signature()
        return pointer, self._file and file_signature(self._file)


def _check_successor(model: Model, live: Model) -> None:
    """Refuse a new artifact file that would break requests or reorder a V2 tensor.

    A store keeps a tensor's order in its pointer. With one file, a restart would forget it.
    """
    obstacle = model.inputs.obstacle_after(live.inputs)
    if not obstacle and list(map(fold, model.columns)) != list(map(fold, live.columns)):
        obstacle = "would change the columns of a V2 tensor, which only a store can keep"
    if obstacle:
        raise RefusedError(
            f"{model.version} {obstacle}. Restart the service once clients are ready"
        )
