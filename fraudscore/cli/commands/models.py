"""`fraudscore models`: lists and changes the versions of a store, or of a running service."""

from collections.abc import Callable
from functools import update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fraudscore.cli import options
from fraudscore.errors import FraudscoreError

if TYPE_CHECKING:
    from fraudscore.store.listing import Entry, Overview
    from fraudscore.store.promotion import Store
    from fraudscore.store.remote import Remote

_url = click.option("--url", help="A running service. It needs FRAUDSCORE_ADMIN_TOKEN.")
_force = click.option("--force", is_flag=True, help="Promote even if working requests would fail.")
_from = click.option(
    "--from", "from_", metavar="VERSION", help="Refuse unless this version is live."
)


def _place(command: Callable[..., Any]) -> Any:
    """These options may stand before the action or after it."""
    return options.store(_url(options.as_json(command)))


@click.group()
@_place
def models(**_: object) -> None:
    """List, add, try, promote and roll back versions."""


def _action(function: Callable[..., Entry | Overview]) -> click.Command:
    """Make a subcommand of a function that takes the store, and print what it returns."""

    @click.pass_context
    def run(context: click.Context, /, **given: Any) -> None:
        from fraudscore import text
        from fraudscore.store import listing, locations

        before = context.parent.params if context.parent else {}
        path, url, as_json = (given.pop(n) or before[n] for n in ("models", "url", "as_json"))
        expected_live = given.pop("from_", None)
        store: Store | Remote
        if url and path:
            raise click.UsageError("give --models or --url, not both")
        if url:
            from fraudscore.store import remote

            store = remote.Remote(url, expected_live)
        else:
            store = locations.open_store(path).expecting(expected_live)
            if name != "add" and not store.exists():
                raise FraudscoreError(
                    f"there is no store at {store.location}; give --models or --url"
                )
        result = function(store, **given)
        if isinstance(result, listing.Overview):
            blocks = text.store_summary(result)
        else:
            blocks = text.entry_summary(result) if name == "show" else [text.receipt(result)]
            # A store cannot know the settings of the servers that follow it.
            unknown = ["A server's own --threshold or --review-threshold overrides the model's."]
            if name != "show" and (result.live or result.share is not None):
                for line in unknown if result.notes is None else result.notes:
                    options.note(line)
        print(text.as_json(result) if as_json else text.plain(blocks))
        if isinstance(result, listing.Entry) and result.load_error:
            context.exit(1)

    name = function.__name__.rstrip("_")
    return models.command(name)(_place(update_wrapper(run, function)))


@_action
def list_(store: Store | Remote) -> Overview:
    """List the versions and the history."""
    return store.overview()


@_action
@click.argument("version", required=False)
def show(store: Store | Remote, version: str | None) -> Entry:
    """Show the figures of a version, or of the live one."""
    return store.overview().entry(version)


@_action
@click.argument("file", type=options.PATH)
@click.option("--promote", is_flag=True, help="Also make it live.")
@_force
def add(store: Store | Remote, file: Path, promote: bool, force: bool) -> Entry:
    """Add an artifact."""
    from fraudscore.artifact import MAX_BYTES

    with file.open("rb") as stream:
        entry = store.add(stream.read(MAX_BYTES + 1))
    return store.promote(entry.version, force=force) if promote else entry


@_action
@click.argument("version")
@_force
@_from
def promote(store: Store | Remote, version: str, force: bool) -> Entry:
    """Make a version live."""
    return store.promote(version, force=force)


@_action
@click.argument("version", required=False)
@click.option("--share", type=options.FINITE, help="The share of payments that it decides (0).")
@click.option("--stop", is_flag=True, help="End the trial.")
@_from
def trial(store: Store | Remote, version: str | None, share: float | None, stop: bool) -> Entry:
    """Let a version score every payment beside the live one."""
    if stop and version is None and share is None:
        return store.stop_trial()
    if stop or version is None:
        raise click.UsageError("give a VERSION to try, or --stop alone")
    return store.start_trial(version, share or 0.0)


@_action
@_from
def rollback(store: Store | Remote) -> Entry:
    """Go back to the version that was live before."""
    return store.rollback()


@_action
@click.option("--block", type=options.FINITE, help="The new block threshold.")
@click.option("--review", type=options.FINITE, help="The new review threshold.")
@_from
def threshold(store: Store | Remote, block: float | None, review: float | None) -> Entry:
    """Promote a copy of the live model with new thresholds."""
    return store.set_thresholds(block, review)
