"""The Prometheus gauges of a trial."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client.core import GaugeMetricFamily, Metric

from app.runtime.judging.live_trial import LiveTrial

if TYPE_CHECKING:
    from fraudscore.log.comparing.records import TrialReport


def trial_gauges(trial: LiveTrial, report: TrialReport | None) -> Iterator[Metric]:
    """A trial has gauges of its own, because alerts compare replicas by `fraudscore_model_info`."""
    yield _gauge(
        "share", "The share that the trial decides.", "version", {trial.model.version: trial.share}
    )
    if report is None or report.agreement is None:
        return
    meaning = "The share of logged payments on which both models decide the same."
    yield GaugeMetricFamily("fraudscore_trial_agreement", meaning, report.agreement)
    for name, paired in (("precision", report.precision), ("recall", report.recall)):
        each = {"live": paired.live, "trial": paired.trial}
        yield _gauge(name, f"Each model's {name} on the same payments.", "model", each)
        if paired.interval:
            low, high = paired.interval.low, paired.interval.high
            yield _gauge(
                f"{name}_difference",
                f"The trial's {name} less the live model's, with its paired 95% interval.",
                "bound",
                {"low": low, "estimate": paired.difference, "high": high},
            )


def _gauge(name: str, meaning: str, label: str, values: dict[str, float | None]) -> Metric:
    gauge = GaugeMetricFamily(f"fraudscore_trial_{name}", meaning, labels=[label])
    for key, value in values.items():
        if value is not None:
            gauge.add_metric([key], value)
    return gauge
