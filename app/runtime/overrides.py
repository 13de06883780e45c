"""A server's own thresholds, which override those of the model that it serves.

Such a setting was chosen for one model's scores. On another model's it can block most payments or
none, so a swap that it does not suit is refused, and a trial or a preview does without it.
"""

from app.settings import Settings
from fraudscore.errors import RefusedError
from fraudscore.model import Model
from fraudscore.records import Description

FACTOR = 3  # A swap may not flag this many times more payments, or catch so many times fewer.


def thresholds_in_force(model: Model, overrides: dict[str, float]) -> tuple[float, float]:
    """The block threshold and the review threshold."""
    block = overrides.get("threshold", model.threshold)
    return block, overrides.get("review_threshold", model.review_threshold)


def override_notes(model: Model | Description, settings: Settings) -> list[str]:
    return [
        f"{_setting(name, value)} overrides this model's {name.replace('_', ' ')} of "
        f"{getattr(model, name):g}."
        for name, value in settings.overrides.items()
    ]


def check_swap(live: Model, model: Model, settings: Settings) -> None:
    """Refuse a model for which one of the server's thresholds would mean something far different.

    An artifact's validation figures give only bounds on what a threshold would flag and catch.
    The swap is refused only if the change is too large even at the most favourable bounds.
    """
    method = model.metadata.method
    chance = 10 / model.metadata.validation.out_of_fold.rows  # Ten false alarms prove little.
    for name, value in settings.overrides.items():
        meant = method.block_fpr if name == "threshold" else method.review_fpr
        (_, flagged_now), (flagged, _) = _flagged(live, value), _flagged(model, value)
        (caught_now, _), (_, caught) = _caught(live, value), _caught(model, value)
        if flagged > FACTOR * max(flagged_now, meant, chance):
            change = f"flag at least {flagged:.1%} of payments, up from {flagged_now:.1%} at most"
        elif caught < caught_now / FACTOR:
            change = f"catch at most {caught:.0%} of frauds, down from {caught_now:.0%} at least"
        else:
            continue
        raise RefusedError(
            f"{_setting(name, value)} would make {model.version} {change}. Restart without that "
            "setting, or with a value that suits this model"
        )


def thresholds_beside(
    live: Model, other: Model, settings: Settings
) -> tuple[tuple[float, float], list[str]]:
    """The thresholds of a model in a trial or a preview, and notes on how the settings bear on it.

    It takes the server's thresholds if they suit it, and otherwise keeps its own.
    """
    try:
        check_swap(live, other, settings)
    except RefusedError as error:
        note = f"{other.version} keeps its own thresholds, and a promotion would be refused"
        return thresholds_in_force(other, {}), [f"{note}: {error}."]
    return thresholds_in_force(other, settings.overrides), override_notes(other, settings)


def is_absurd(model: Model, settings: Settings) -> bool:
    """Whether one of the server's thresholds would flag most payments, or almost no fraud."""
    return any(
        _flagged(model, value)[0] >= 0.5 or _caught(model, value)[1] <= 0.05
        for value in settings.overrides.values()
    )


def _flagged(model: Model, threshold: float) -> tuple[float, float]:
    points = [(at, fpr) for at, fpr, _ in model.metadata.validation.points()]
    if not model.metadata.validation.curve[6:]:  # Format 1 has only the deciles of the score.
        points += [(at, 0.9 - i / 10) for i, at in enumerate(model.reference.edges[-1].tolist())]
    return _bounds(points, threshold)


def _caught(model: Model, threshold: float) -> tuple[float, float]:
    return _bounds(
        [(at, recall) for at, _, recall in model.metadata.validation.points()], threshold
    )


def _bounds(points: list[tuple[float, float]], threshold: float) -> tuple[float, float]:
    """The least and the most that a share can be, given its value at other thresholds."""
    least = max((share for at, share in points if at >= threshold), default=0.0)
    return least, min((share for at, share in points if at <= threshold), default=1.0)


def _setting(name: str, value: float) -> str:
    return (
        f"The server's setting FRAUDSCORE_{name.upper()} (--{name.replace('_', '-')}) of {value:g}"
    )
