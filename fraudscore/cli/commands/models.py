"""fraudscore models"""

import json
from argparse import Namespace
from typing import Any

from fraudscore import artifact, text
from fraudscore.cli.main import note
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import listing
from fraudscore.model import Model
from fraudscore.store.locations import directory
from fraudscore.store.promotion import Store

RECENT_EVENTS = 10


def models(arguments: Namespace) -> None:
    store: Any  # A Store, or a Remote with the same methods.
    if arguments.url:
        from fraudscore.store.remote import Remote

        store = Remote(arguments.url)
    else:
        store = Store(directory(arguments.models))
        if arguments.action != "add" and not store.exists():
            raise FraudscoreError(f"there is no store at {store.directory}; give --models or --url")

    if arguments.action == "list":
        result = store.overview()
        blocks = _listing(result)
    elif arguments.action == "show":
        result = _entry(store.overview(), arguments.version)
        state = "It is live." if result["live"] else "It is not live."
        blocks = [
            *text.model_summary(result),
            f"Features: {listing(result['features'], 100)}\n{state}",
        ]
    else:
        result = _change(store, arguments)
        state = "is live" if result["live"] else "is in the store, and waits for promotion"
        thresholds = (
            f"It blocks at {result['threshold']:g} and reviews at {result['review_threshold']:g}."
        )
        blocks = [f"{result['version']} {state}. {thresholds}"]
        # A store cannot know the settings of the servers that follow it.
        unknown = "A server's own --threshold or --review-threshold overrides the model's."
        for line in result.get("notes", [unknown] if result["live"] else []):
            note(line)
    print(json.dumps(result, indent=2) if arguments.json else text.plain(blocks))


def _change(store: Any, arguments: Namespace) -> Any:
    def receipt(result: Any) -> Any:
        return store.receipt(result) if isinstance(result, Model) else result

    if arguments.action == "rollback":
        return receipt(store.rollback())
    if arguments.action == "threshold":
        return receipt(store.set_thresholds(arguments.block, arguments.review))
    if arguments.action == "promote":
        return receipt(store.promote(arguments.version, force=arguments.force))
    with arguments.file.open("rb") as file:
        added = receipt(store.add(file.read(artifact.MAX_BYTES + 1)))
    return (
        receipt(store.promote(added["version"], force=arguments.force))
        if arguments.promote
        else added
    )


def _entry(overview: dict[str, Any], version: str | None) -> Any:
    if (version := version or overview["live"]) is None:
        raise FraudscoreError(overview["error"] or "the store has no live model")
    for entry in overview["versions"]:
        if entry["version"] == version:
            if "error" in entry:
                raise FraudscoreError(entry["error"])
            return entry
    raise FraudscoreError(f"the store has no version {listing([version])}")


def _listing(overview: dict[str, Any]) -> list[text.Block]:
    table = [["version", "", "method", "block", "review", "avg precision", "ROC AUC", "origin"]]
    faults = [overview["error"]]
    for entry in overview["versions"]:
        row = [entry["version"], "live" if entry["live"] else ""]
        if "error" in entry:
            table.append([*row, "damaged", *[""] * 5])
            faults.append(entry["error"])
            continue
        figures = entry["validation"]["out_of_fold"]
        origin = entry["derived_from"] or ("pretrained" if entry["pretrained"] else "")
        thresholds = [f"{entry[name]:.2f}" for name in ("threshold", "review_threshold")]
        areas = [f"{figures[name]:.3f}" for name in ("average_precision", "roc_auc")]
        table.append([*row, entry["method"]["name"], *thresholds, *areas, origin])
    history = [
        [e["time"] or "at the start", e["action"], e["version"]] for e in overview["history"]
    ]
    heading = (
        "history" if len(history) <= RECENT_EVENTS else f"last {RECENT_EVENTS} (--json has all)"
    )
    return [table, [[heading, "", ""], *history[-RECENT_EVENTS:]], *filter(None, faults)]
