"""Refusing a swap that a server's own thresholds do not suit."""

from app.settings import Settings
from fraudscore.errors import RefusedError
from fraudscore.model import Model
from fraudscore.records import Description

FACTOR = 3  # A swap may change what a server's own threshold does by less than this.


def override_notes(model: Model | Description, settings: Settings) -> list[str]:
    return [
        f"{_setting(name, value)} overrides this model's {name.replace('_', ' ')} of "
        f"{getattr(model, name):g}."
        for name, value in settings.overrides.items()
    ]


def check_swap(live: Model, model: Model, settings: Settings) -> None:
    """Refuse a model for which one of the server's thresholds would mean something far different.

    Validation gives only bounds on what a threshold does, and any doubt allows the swap.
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


def trial_overrides(live: Model, trial: Model, settings: Settings) -> dict[str, float]:
    """The server's thresholds if they suit a model on trial, which otherwise uses its own."""
    try:
        check_swap(live, trial, settings)
    except RefusedError:
        return {}
    return settings.overrides


def trial_notes(live: Model, trial: Model, settings: Settings) -> list[str]:
    try:
        check_swap(live, trial, settings)
    except RefusedError as error:
        return [f"The trial uses its own thresholds, but a promotion would be refused: {error}."]
    return override_notes(trial, settings)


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
