"""Records as paragraphs and tables, for a terminal or a page."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import astuple

from fraudscore.inputs.names import counted, listing
from fraudscore.model import Model
from fraudscore.records import Areas, Description, FilterReport, OperatingPoint
from fraudscore.store.listing import DamagedEntry, Entry, Overview
from fraudscore.store.pointer import Event

RECENT_EVENTS = 10
POOR_RECALL = 0.1

Grid = list[list[str]]  # Rows of cells, of which the first is the heading.
Block = str | Grid


def plain(blocks: Iterable[Block]) -> str:
    return "\n\n".join(block if isinstance(block, str) else _aligned(block) for block in blocks)


def as_json(record: msgspec.Struct) -> str:
    return msgspec.json.format(msgspec.json.encode(record)).decode()


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def threshold_grid(heading: str, points: Iterable[tuple[str, OperatingPoint]]) -> Grid:
    grid = [[heading, "threshold", "recall", "precision", "false alarms", "of legitimate"]]
    for name, point in points:
        rates = [percent(point.recall), percent(point.precision)]
        alarms = [f"{point.false_alarms:,}", percent(point.false_positive_rate, 3)]
        grid.append([name, f"{point.threshold:.2f}", *rates, *alarms])
    return grid


def model_summary(model: Description) -> list[Block]:
    method, validation, width = model.method, model.validation, len(model.inputs)
    source = "as given" if validation.fraud_rate_given else "the data's own; see --fraud-rate"
    facts = [
        f"{model.version}: {method.name}, {counted(width, 'input')}, "
        f"shrinkage {method.shrinkage:g}",
        f"Blocks at {model.threshold:.6g}, reviews at {model.review_threshold:.6g}",
        f"Assumed fraud rate: {percent(validation.fraud_rate, 3)} ({source})",
    ]
    if model.derived_from:
        facts.append(f"Derived from {model.derived_from} with new thresholds")
    if method.filter:
        facts += _filter_facts(method.filter)
    if method.costs:
        missed, decline = (f"{fee:g}+{share * 100:g}%" for fee, share in astuple(method.costs))
        facts.append(f"Costs: {missed} for a missed fraud, {decline} for a wrong decline")
    blocks: list[Block] = ["\n".join(facts)]
    blocked = (validation.out_of_fold.thresholds or {}).get("block")
    if model.kind == "gaussian" and blocked and blocked.recall < POOR_RECALL:
        caught = (
            f"This Gaussian blocked only {percent(blocked.recall)} of the frauds in validation."
        )
        blocks.insert(0, f"{caught} Train with --ensemble.")
    basis = (
        f"Forward in time, from {validation.forward_from}"
        if validation.forward_from
        else "Out of fold"
    )
    for figures, title in (
        (validation.out_of_fold, basis),
        (validation.gaussian, "The Gaussian alone, on the same rows"),
        (validation.later, "Fitted on the first 70%, tested on the rest"),
    ):
        if figures:
            size = f"{figures.rows:,} rows, {figures.frauds:,} frauds"
            blocks.append(f"{title} ({size}):\n  {_areas(figures)}")
            if figures.thresholds:
                blocks.append(threshold_grid("", figures.thresholds.items()))
    if validation.later_skipped:
        blocks.append(f"No test on later rows: {validation.later_skipped}.")
    if validation.notes and not model.derived_from:
        blocks.append("\n".join(validation.notes))
    return blocks


def entry_summary(entry: Entry) -> list[Block]:
    features = f"Features: {listing((column.name for column in entry.inputs), 100)}"
    state = f"It {_state(entry)}."
    return [*model_summary(entry), f"{features}\n{state}{tensor_note(entry)}"]


def receipt(entry: Entry) -> str:
    thresholds = f"It blocks at {entry.threshold:g} and reviews at {entry.review_threshold:g}."
    breaks = f"\n{entry.breaks}." if entry.breaks else ""
    if entry.uncounted:
        breaks += f"\n{entry.uncounted}"
    elif entry.live and any(column.kind == "key" for column in entry.inputs):
        breaks += "\nA service takes it only once `fraudscore history load` has filled its keys."
    return f"{entry.version} {_state(entry)}. {thresholds}{breaks}{tensor_note(entry)}"


def tensor_note(entry: Entry) -> str:
    if entry.columns_changed:
        return f"\nFrom now on a V2 tensor must have these columns: {listing(entry.features, 100)}."
    if entry.features == [column.name for column in entry.inputs]:
        return ""
    return f"\nA V2 tensor keeps the columns that it had: {listing(entry.features, 100)}."


def history_hint(model: Model, name: str) -> str:
    command = f"fraudscore history load {name} PAST_PAYMENTS --database URL"
    return f"Before a service can use it: {command}\n" if model.inputs.roles.keys else ""


def store_summary(overview: Overview) -> list[Block]:
    grid = [
        [
            "version",
            "",
            "method",
            "block",
            "review",
            "avg precision",
            "ROC AUC",
            "at fraud rate",
            "tested",
            "origin",
        ]
    ]
    faults, marks = [overview.error], {overview.live: "live"}
    if trial := overview.trial:
        marks[trial.version] = f"trial {_share(trial.share)}"
    for entry in overview.versions:
        row = [entry.version, marks.get(entry.version, "")]
        if isinstance(entry, DamagedEntry):
            grid.append([*row, "damaged", *[""] * 7])
            faults.append(entry.error)
            continue
        figures = entry.validation.out_of_fold
        row += [entry.method.name, f"{entry.threshold:.2f}", f"{entry.review_threshold:.2f}"]
        row += [f"{figures.average_precision:.3f}", f"{figures.roc_auc:.3f}"]
        basis = "forward" if entry.validation.forward_from else "out of fold"
        row += [percent(entry.validation.fraud_rate, 3), f"{figures.rows:,} rows, {basis}"]
        grid.append([*row, entry.derived_from or ("pretrained" if entry.pretrained else "")])
    events = [[e.time or "at the start", _action(e), e.version] for e in overview.history]
    heading = f"last {RECENT_EVENTS} (--json has all)" if events[RECENT_EVENTS:] else "history"
    caution = (
        "Figures from different rows or fraud rates cannot be compared: use `evaluate --against`."
    )
    back = overview.rollback_to and f"A rollback would go to {overview.rollback_to}."
    history = [[heading, "", ""], *events[-RECENT_EVENTS:]]
    return [grid, caution, history, *filter(None, [back, *faults])]


def _state(entry: Entry) -> str:
    if entry.share is not None:
        return f"is on trial, and decides {_share(entry.share)} of payments"
    return "is live" if entry.live else "is in the store, and waits for promotion"


def _action(event: Event) -> str:
    if event.action == "trial":
        return f"trial {_share(event.share or 0)}"
    return "stop trial" if event.action == "stop" else event.action


def _share(share: float) -> str:
    return f"{share * 100:g}%"


def _filter_facts(report: FilterReport) -> list[str]:
    state = "used" if report.used else f"not used: {report.skipped or 'it did not help'}"
    facts = [f"Noise filter {state}"]
    if report.k:
        counts = f"{report.safe} safe, {report.borderline} borderline, {report.noise} noise"
        facts.append(f"  frauds at K={report.k}: {counts}")
    if report.filtered and report.unfiltered:
        facts.append(f"  with it: {_areas(report.filtered)}")
        facts.append(f"  without it: {_areas(report.unfiltered)}")
    return facts


def _areas(areas: Areas) -> str:
    return f"average precision {areas.average_precision:.3f}, ROC AUC {areas.roc_auc:.3f}"


def _aligned(grid: Grid) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    return "\n".join(
        "  ".join(["", name.ljust(first), *map(str.rjust, cells, widths, strict=True)]).rstrip()
        for name, *cells in grid
    )
