// The overview: the live model, any trial, traffic and drift.

import { address, counted, number, part, percent } from "../format.js";
import { Bars, Traffic } from "../parts/charts.js";
import { Choice, Facts, Fault, NoLog, Panel, Tag } from "../parts/layout.js";
import { ModelFacts } from "../parts/model.js";
import { TrialFigures } from "../parts/trial.js";
import { html, useEffect } from "../rendering.js";
import { refresh, useAnswer } from "../requests.js";

const PERIODS = [["1", "Last day"], ["7", "Last 7 days"], ["30", "Last 30 days"], ["all", "All"]];
const STEADY = 6; // Features that are shown though they have not drifted.
const MINUTE = 60_000;

export function Overview({ session, query }) {
  const days = PERIODS.some(([value]) => value === query.days) ? query.days : "7";
  const since = days === "all" ? null : new Date(Date.now() - days * 1440 * MINUTE).toISOString();
  const model = useAnswer("model");
  const monitor = useAnswer(session.log && address("monitor", { since }), { subject: days });
  useEffect(() => {
    const timer = setInterval(() => document.hidden || refresh(), MINUTE);
    return () => clearInterval(timer);
  }, []);
  const period = html`<${Choice} name="Period" value=${days} options=${PERIODS} to=${(value) => address("#/", { days: value })} />`;
  return html`
    <${Panel} title="Live model" answer=${model} wide=${!monitor.data?.trial}>${(data) => html`
      <${ModelFacts} model=${data} />${session.log && html`<${Unlogged} />`}`}
    <//>
    ${monitor.data?.trial && html`<${Panel} title="On trial" answer=${monitor}>${({ trial }) => html`
      <${Facts} of=${{ Version: trial.version, Decides: `${percent(trial.share)} of the payments` }} />
      <${TrialFigures} of=${trial} />`}
    <//>`}
    ${session.log ? html`
      <${Panel} title="Traffic" answer=${monitor} tools=${period}>${(data) => html`<${Totals} of=${data} />`}<//>
      <${Panel} title="Drift" answer=${monitor}>${(data) => html`<${Drift} of=${data.drift} />`}<//>` : html`<${NoLog} />`}`;
}

// The log cannot know what it missed, so this comes from the server's own counters.
function Unlogged() {
  const { data, error } = useAnswer("metrics", { as: "text" });
  if (error) return html`<p class="warning">It is not known whether payments went unlogged. ${error.message}</p>`;
  return [
    ["log_failures", "answered without being logged, and may be missing from the figures and the queue"],
    ["history_misses", "scored without a history"],
  ].map(([name, what]) => {
    const count = Number(data?.match(new RegExp(`^fraudscore_${name}_total (.+)$`, "m"))?.[1]);
    return html`<${Fault} text=${count > 0 && `Since this server started: ${counted(count, "payment")} ${what}.`} />`;
  });
}

function Totals({ of: { volume, decisions, outcomes, precision, recall, series } }) {
  const { caught, false_alarms: alarms, missed, blocked_unresolved: open, unsettled } = outcomes;
  const range = (bounds) => [...new Set([percent(bounds?.low, 0), percent(bounds?.high, 0)])].join(" to ");
  return html`
    <${Facts} of=${{
      Payments: number(volume),
      Reviewed: part(decisions.review, volume),
      Blocked: part(decisions.block, volume),
      "Truth known": part(volume - open - unsettled, volume),
      Precision: range(precision),
      Recall: range(recall),
    }} />
    ${volume > 0 && html`<p class="note">
      Blocked: ${counted(caught, "fraud")}, ${counted(alarms, "false alarm")} and ${number(open)} with no outcome, which
      give each range its width. Not blocked: ${counted(missed, "known fraud")}.
    </p>`}
    <${Traffic} series=${series} />`;
}

function Drift({ of: { status, rows, score, score_level: scoreLevel, features, levels, drifted } }) {
  const tag = html`<${Tag} text=${status} tone=${{ ok: "allow", drift: "block" }[status] ?? "review"} />`;
  if (score === null) return html`<p>${tag} The live model has decided ${counted(rows, "payment")} in this period.</p>`;
  const bar = (name, index, level) =>
    ({ name, value: index / level, text: `${number(index, 2)} / ${number(level, 2)}`, tone: index >= level ? "block" : "" });
  const bars = Object.keys(features).map((name) => bar(name, features[name], levels[name])).sort((a, b) => b.value - a.value);
  return html`
    <p>${tag} ${drifted.length} of ${counted(bars.length, "feature")} drifted in the newest ${counted(rows, "payment")}.</p>
    <p class="note">Each bar is a population stability index over its own alert level, which the line marks.</p>
    <${Bars} rows=${[bar(html`<b>the score</b>`, score, scoreLevel), ...bars.slice(0, drifted.length + STEADY)]} rule=${1} />`;
}
