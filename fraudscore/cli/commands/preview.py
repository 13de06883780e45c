"""`fraudscore models preview`: what a version would have decided on recent logged payments."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from fraudscore.cli import options
from fraudscore.inputs.names import MAX_PREVIEWED, PREVIEWED

if TYPE_CHECKING:
    from fraudscore.log.comparing.records import Preview, Tally
    from fraudscore.text import Block


@click.command()
@click.argument("version")
@click.option("--block", type=options.FINITE, help="A block threshold to try.")
@click.option("--review", type=options.FINITE, help="A review threshold to try.")
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_PREVIEWED),
    default=PREVIEWED,
    help=f"How many of the newest decisions to read ({PREVIEWED:,}).",
)
@click.option(
    "--database", envvar="FRAUDSCORE_DATABASE", show_envvar=True, help=options.DATABASE_URL
)
@options.store
@click.option("--url", help="A running service. It needs FRAUDSCORE_ADMIN_TOKEN.")
@options.as_json
@click.pass_context
def preview(context: click.Context, /, version: str, database: str | None, **given: Any) -> None:
    """Score recent logged payments with a version, beside the live one.

    To try other thresholds, give the live version with --block or --review.
    """
    from fraudscore import text

    before = context.parent.params if context.parent else {}
    path, url, as_json = (given.pop(n) or before[n] for n in ("models", "url", "as_json"))
    is_typed = context.get_parameter_source("database") is click.core.ParameterSource.COMMANDLINE
    if url and not (path or is_typed):
        from fraudscore.store.remote import Remote

        found = Remote(url).preview(version, **given)
    elif database and not url:
        found = _of_log(database, path, version, **given)
    else:
        raise click.UsageError("give either --url, or --database with the store in --models")
    print(text.as_json(found) if as_json else text.plain(_summary(found)))


def _of_log(
    database: str, path: Any, version: str, block: float | None, review: float | None, limit: int
) -> Preview:
    from fraudscore.log.comparing.preview import preview, with_thresholds
    from fraudscore.log.database import Database
    from fraudscore.store import locations
    from fraudscore.trials.contender import Contender

    store = locations.open_store(path)
    live, candidate = (
        Contender(model, model.threshold, model.review_threshold)
        for model in (store.as_of(store.live_event()), store.load(version))
    )
    with closing(Database(database, create=False)) as log:
        return preview(log, live, with_thresholds(candidate, block, review), limit)


def _summary(found: Preview) -> list[Block]:
    from fraudscore.text import percent

    if not (found.since and found.until):
        return ["The log holds no payments yet."]
    sides = [["", "version", "blocks at", "reviews at", *found.live.decisions, "frauds blocked"]]
    for name, side in (("live", found.live), ("candidate", found.candidate)):
        thresholds = f"{side.threshold:.6g}", f"{side.review_threshold:.6g}"
        rates = (percent(rate, 3) for rate in side.decision_rates.values())
        sides.append(
            [name, side.version, *thresholds, *rates, f"{side.decisions['block'].frauds:,}"]
        )
    span = f"{found.payments:,} payments, logged from {found.since[:19]} to {found.until[:19]} UTC"
    if not found.changes:
        return [span, sides, "No decision would change.", *found.notes]
    changes = [["would change", "payments", "amount", "known frauds", "their amount"]]
    changes += [[f"{c.live} to {c.candidate}", *_cells(c)] for c in found.changes]
    changes.append(["in all", *_cells(found.changed)])
    gained, lost = (f"{t.frauds:,} ({t.fraud_amount:,.2f})" for t in (found.gained, found.lost))
    largest = [["largest changes", "amount", "live", "candidate", "outcome"]]
    for each in found.largest:
        amount = "-" if each.amount is None else f"{each.amount:,.2f}"
        outcome = {None: "-", True: "fraud", False: "legitimate"}[each.fraud]
        largest.append([repr(each.id), amount, each.live, each.candidate, outcome])
    frauds = f"Known frauds blocked: {gained} gained, {lost} lost."
    return [span, sides, changes, frauds, largest, *found.notes]


def _cells(tally: Tally) -> list[str]:
    money = f"{tally.amount:,.2f}", f"{tally.fraud_amount:,.2f}"
    return [f"{tally.payments:,}", money[0], f"{tally.frauds:,}", money[1]]
