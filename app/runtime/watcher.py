"""Following a store or an artifact file, by polling: some mounts deliver no change events."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from app.runtime.handover import Handover
from app.runtime.live import Live, LiveTrial
from app.runtime.metrics import LOAD_FAILURES, SWAPS, Metrics
from app.runtime.overrides import check_swap, is_absurd, override_notes
from app.settings import Settings
from fraudscore import artifact
from fraudscore.errors import FraudscoreError, RefusedError
from fraudscore.inputs.names import fold
from fraudscore.model import Model
from fraudscore.store import locations
from fraudscore.store.pointer import Trial
from fraudscore.store.promotion import Store

POLL_SECONDS = 0.1
RETRY_SECONDS = 5  # A failure can pass with no change to the file, as when a mount comes back.

logger = logging.getLogger("fraudscore")


class Watcher:
    """Keeps `live` at the model that the files name.

    It loads on a thread of its own, and publishes by replacing that one reference.
    """

    def __init__(
        self, settings: Settings, metrics: Metrics, check_history: Callable[[Model], None]
    ) -> None:
        self._settings, self._metrics, self._check_history = settings, metrics, check_history
        self.live: Live | None = None
        self.load_error: str | None = None
        self.store: Store | None = None
        self._file = Path()  # The artifact that should be live.
        self._seen: object = None
        self._retry_at = 0.0
        self._had_pointer = False
        self._served: set[str] = set()
        self._loading = threading.Lock()

    def first_model(self, *, probe: bool = True) -> Model:
        """What to start with. Raises FraudscoreError if nothing is usable."""
        path = self._settings.models or locations.default()
        self._file = path.absolute()
        if not path.is_dir():
            self._check_history(model := artifact.read(self._file, probe=probe))
            return model
        self.store = Store(path.absolute())
        model = self.store.last_good(probe=probe)
        if not self._suits(model):  # Running replicas refused it, so start as they serve.
            for event in self.store.pointer().trail()[1:]:
                with suppress(FraudscoreError):
                    earlier = self.store.as_of(event, probe=probe)
                    if earlier.columns == model.columns and self._suits(earlier):
                        return earlier
            self._check_history(model)
        return model

    def _suits(self, model: Model) -> bool:
        with suppress(RefusedError):
            self._check_history(model)
            return not is_absurd(model, self._settings)
        return False

    def start(self, stop: threading.Event) -> None:
        handover = Handover.read(self._settings.handover)
        model = self._take_over(handover) if handover else self.first_model()
        which = "the pretrained model" if model.metadata.credit else "the model"
        source = f"the store {self.store.directory}" if self.store else self._file
        logger.info("Serving %s %s from %s", which, model.version, source)
        self._publish(model)
        self.check()  # Loads or reports a live model that is not the one it starts with.
        threading.Thread(target=self._poll, args=[stop], name="watcher", daemon=True).start()

    def check(self) -> None:
        """Load the model if its files have changed. Any failure leaves the old one serving."""
        with self._loading:
            seen = self._signature()
            changed = seen != self._seen
            if not (changed or (self.load_error and time.monotonic() >= self._retry_at)):
                return
            try:
                self._follow()
            except Exception as error:  # Whatever it is, the watcher must outlive it.
                self._fail(error, changed=changed)
                return
            if self.load_error:
                logger.info("The model loads again")
            self.load_error = None

    def _follow(self) -> None:
        """Publish the live model and the trial together, or as much of them as can be used."""
        assert self.live
        model, trial, wanted = self.live.model, self.live.trial, None
        # A file's signature is taken before it is read, so a change in between is seen later.
        self._seen = signature, _ = self._signature()
        try:
            if self.store:
                if self._had_pointer and signature is None:
                    raise FraudscoreError(f"the pointer {self.store.pointer_path} is missing")
                self._had_pointer = signature is not None
                pointer, event = self.store.pointer(), self.store.live_event()
                wanted = pointer.trial
                if not (trial and wanted and trial.model.version == wanted.version):
                    trial = None
                self._file = self.store.path(event.version)
                self._seen = signature, _signature(self._file)
                successor = self.store.as_of(event)
            else:
                successor = artifact.read(self._file)
                if successor.version not in self._served:  # To go back is a rollback.
                    _check_successor(successor, model)
            check_swap(model, successor, self._settings)
            self._check_history(successor)
            if (successor.version, successor.columns) != (model.version, model.columns):
                model = successor
            if self.store and wanted:
                tried, trial = trial.model if trial else self._load_trial(self.store, wanted), None
                trial = LiveTrial.beside(model, tried, wanted.share, self._settings)
        finally:
            self._swap(model, trial)

    def _load_trial(self, store: Store, trial: Trial) -> Model:
        try:
            self._check_history(model := store.load(trial.version))
        except (FraudscoreError, OSError) as error:
            raise FraudscoreError(f"the trial of {trial.version} is not running: {error}") from None
        return model

    def _swap(self, model: Model, trial: LiveTrial | None) -> None:
        assert self.live
        old = self.live
        if model is not old.model:
            self._publish(model, trial)
            self._metrics.counts[SWAPS] += 1
            logger.info("Now serving %s", model.version)
        if _trial_of(trial) != _trial_of(old.trial):
            self.live = Live(model, self._settings, trial)
            if trial:
                logger.info("Trying %s with a share of %g", trial.model.version, trial.share)
            else:
                logger.info("The trial has ended")

    def _take_over(self, handover: Handover) -> Model:
        self._file = Path(handover.source)
        self.store = Store(self._file) if handover.is_store else None
        self._had_pointer, self._served = handover.had_pointer, handover.served
        return handover.model()

    def _hand_over(self, model: Model, path: Path) -> None:
        source = self.store.directory if self.store else self._file
        has_pointer = bool(self.store and (self._had_pointer or self.store.pointer_path.exists()))
        try:
            state = (str(source), bool(self.store), has_pointer, self._served)
            Handover(*state, model.version, model.order, artifact.encode(model)).write(path)
        except (OSError, FraudscoreError) as error:
            logger.warning("A new worker may not start with %s: %s", model.version, error)

    def _poll(self, stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            self.check()

    def _fail(self, error: Exception, *, changed: bool) -> None:
        time.sleep(0.05)
        if self._signature() != self._seen:
            return  # The file is still being written.
        self._retry_at = time.monotonic() + RETRY_SECONDS
        cause = str(error) if isinstance(error, FraudscoreError | OSError) else repr(error)
        self._metrics.counts[LOAD_FAILURES] += changed
        if cause != self.load_error and self.live:
            logger.error("Still serving %s: %s", self.live.model.version, " ".join(cause.split()))
        self.load_error = cause

    def _publish(self, model: Model, trial: LiveTrial | None = None) -> None:
        self._served.add(model.version)
        if self._settings.handover:
            self._hand_over(model, self._settings.handover)
        self.live = Live(model, self._settings, trial)
        for note in override_notes(model, self._settings):
            logger.warning(note)

    def _signature(self) -> tuple[object, object]:
        return self.store and _signature(self.store.pointer_path), _signature(self._file)


def _trial_of(trial: LiveTrial | None) -> Trial | None:
    return Trial(trial.model.version, trial.share) if trial else None


def _check_successor(model: Model, live: Model) -> None:
    """A lone file has no pointer in which the order of a tensor could outlast a restart."""
    obstacle = model.inputs.obstacle_after(live.inputs)
    if not obstacle and list(map(fold, model.columns)) != list(map(fold, live.columns)):
        obstacle = "would change the columns of a V2 tensor, which only a store can keep"
    if obstacle:
        raise RefusedError(
            f"{model.version} {obstacle}. Restart the service once clients are ready"
        )


def _signature(path: Path) -> object:
    """Differs whenever the file does, or None if it cannot be read.

    Opening it follows links afresh and makes a network mount drop its cached times. The first
    bytes hold the version, for a change that leaves the size and times as they were.
    """
    try:
        with path.open("rb", buffering=0) as file:
            stat = os.fstat(file.fileno())
            return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, file.read(256)
    except OSError:
        return None
