"""One self-contained HTML page of figures and plots."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime
from html import escape
from operator import attrgetter
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fraudscore.arrays import Flags, Floats
from fraudscore.files import replacing
from fraudscore.model import Model
from fraudscore.text import Block
from training.evaluation.ranking import Ranking

_NAMED = 8  # Files of data.
_COLOURS = ("#1f5fa8", "#c2571a")
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: white; max-width: 62rem;
       margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { margin: 0; font-size: 1.1rem } header, footer { color: #5b6575 }
p { white-space: pre-wrap } header p { margin: .2rem 0 }
.verdict > p:first-child { font-size: 1.25rem; font-weight: 600 }
.table { margin: 1rem 0; overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 0 .25rem min(2vw, 1.6rem); text-align: right;
         border-bottom: 1px solid #dde2ea }
th:first-child, td:first-child { padding-left: 0; text-align: left }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr));
         gap: 1rem }
svg { width: 100%; height: auto }
@media (max-width: 30rem) { table { font-size: .8rem } }
"""

Ranked = Sequence[tuple[Model, Ranking]]


def write_page(
    path: Path,
    title: str,
    data: Sequence[Path],
    blocks: tuple[Sequence[Block], Sequence[Block]],
    models: Sequence[Model],
    scores: Sequence[Floats],
    y: Flags,
    fraud_rate: float | None,
) -> None:
    """`blocks` are those above the plots, of which the first is the verdict, and those below."""
    ranked = [(m, Ranking.of(s, y, fraud_rate)) for m, s in zip(models, scores, strict=True)]
    plots = []
    for draw in (_precision_recall, _roc, _distribution, _calibration):
        figure = Figure(figsize=(5.2, 3.9), layout="constrained")
        axes = figure.subplots()
        draw(axes, ranked)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(fontsize=8, frameon=False)
        with io.StringIO() as svg, matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(
                svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
            plots.append("<svg" + svg.getvalue().partition("<svg")[2])
    credits = " ".join({model.metadata.credit or "" for model in models})
    above, below = ("".join(map(_html, part)) for part in blocks)
    names = ", ".join(path.resolve().name for path in data[:_NAMED])
    names += f" and {len(data) - _NAMED} more" * (len(data) > _NAMED)
    source = f"On {names}. Made {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        f"<header><h1>{escape(title)}</h1>{_html(source)}</header>"
        f"<div class=verdict>{above}</div><div class=plots>{''.join(plots)}</div>"
        f"{below}<footer>{escape(credits)}</footer></html>\n"
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))  # A file's name need not be UTF-8.


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    tags = ["th", *["td"] * (len(block) - 1)]
    rows = (
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for tag, row in zip(tags, block, strict=True)
    )
    return f"<div class=table><table>{''.join(rows)}</table></div>"


def _curve(axes: Axes, ranked: Ranked, across: str, up: str, step: str) -> None:
    """Two rates against each other as the threshold falls, with the model's thresholds marked."""
    place = attrgetter(across, up)
    for (model, ranking), colour in zip(ranked, _COLOURS, strict=False):
        steps = [*ranking.steps[::-1][:: len(ranking.steps) // 1000 + 1], -np.inf]
        xs, ys = zip(*(place(ranking.at(threshold)) for threshold in steps), strict=True)
        axes.plot(xs, ys, color=colour, drawstyle=step, label=model.version)
        for name, threshold, marker in (
            ("block", model.threshold, "o"),
            ("review", model.review_threshold, "s"),
        ):
            if None not in (point := place(ranking.at(threshold))):
                label = f"{name} threshold" if model is ranked[-1][0] else None
                axes.plot(*point, marker, color=colour, mec="white", label=label)
    axes.set_ylim(0, 1.02)


def _precision_recall(axes: Axes, ranked: Ranked) -> None:
    _curve(axes, ranked, "recall", "precision", "steps-pre")
    axes.set(title="Precision and recall", xlabel="recall", ylabel="precision", xlim=(0, 1.01))


def _roc(axes: Axes, ranked: Ranked) -> None:
    _curve(axes, ranked, "false_positive_rate", "recall", "steps-post")
    axes.set(title="ROC", xlabel="false-positive rate", ylabel="recall", xscale="log")
    axes.set_xlim(0.8 / len(ranked[0][1].legitimate), 1)


def _distribution(axes: Axes, ranked: Ranked) -> None:
    model, ranking = ranked[0]
    width = 10.0  # The axis is linear within this many bits of 0, and logarithmic beyond.
    ends = np.arcsinh(np.concatenate([ranking.fraud[[0, -1]], ranking.legitimate[[0, -1]]]) / width)
    edges = width * np.sinh(np.linspace(ends.min() - 0.01, ends.max() + 0.01, 61))
    for name, scores, colour in (
        ("legitimate", ranking.legitimate, "#5b8c6e"),
        ("fraud", ranking.fraud, "#b3261e"),
    ):
        axes.stairs(
            np.histogram(scores, edges)[0], edges, fill=True, alpha=0.55, color=colour, label=name
        )
    axes.axvline(model.threshold, color="#1c2330", label="block threshold")
    axes.axvline(model.review_threshold, color="#1c2330", linestyle=":", label="review threshold")
    axes.set_xscale("symlog", linthresh=width)
    low, high = axes.get_xlim()
    if max(-low, high) < 10 * width:  # Too few powers of ten are in view to mark the axis.
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(
        title=f"Score distribution: {model.version}",
        xlabel="log2 ratio",
        ylabel="rows",
        yscale="log",
    )


@np.errstate(over="ignore")
def _calibration(axes: Axes, ranked: Ranked) -> None:
    lowest = 0.1
    for (model, ranking), colour in zip(ranked, _COLOURS, strict=False):
        # Bins hold equal numbers of frauds, so that each has enough of them to give a rate.
        edges = np.unique(np.quantile(ranking.fraud, np.linspace(0, 1, 11)[1:-1], method="lower"))
        scores = np.concatenate([ranking.fraud, ranking.legitimate])
        weight = np.repeat([1, ranking.weight], [len(ranking.fraud), len(ranking.legitimate)])
        bins = edges.searchsorted(scores)
        rows = np.bincount(bins, weight)
        frauds = np.bincount(bins[: len(ranking.fraud)], minlength=len(rows))
        expected = np.bincount(bins, weight * model.metadata.calibration.probability(scores))
        shown = (frauds > 0) & (expected > 0)
        stated, seen = expected[shown] / rows[shown], frauds[shown] / rows[shown]
        axes.plot(stated, seen, "o-", color=colour, markersize=4, label=model.version)
        lowest = min(lowest, stated.min(initial=1), seen.min(initial=1))
    axes.plot([lowest / 2, 1], [lowest / 2, 1], "--", color="#8a93a3", label="perfect")
    axes.set(
        title="Calibration",
        xlabel="mean probability",
        ylabel="share of frauds",
        xscale="log",
        yscale="log",
    )
