// A running trial beside the live model, on the payments that both have scored.

import { counted, number, part, percent } from "../format.js";
import { html } from "../rendering.js";
import { DECISIONS } from "./charts.js";
import { Table } from "./layout.js";

const sum = (count) => DECISIONS.reduce((total, decision) => total + count(decision), 0);
const points = (share) => `${share > 0 ? "+" : ""}${number(share * 100, 1)}`;

// `of` is the `trial` of /monitor.
export function TrialFigures({ of: trial }) {
  const { payments, decisions } = trial;
  const unscored = trial.unscored > 0 && html`<p class="warning">It could not score ${counted(trial.unscored, "payment")}.</p>`;
  if (!payments) return html`<p class="note">No payment that both models scored is logged yet.</p>${unscored}`;
  const made = (decision) => [
    decision,
    part(sum((other) => decisions[decision][other]), payments),
    part(sum((other) => decisions[other][decision]), payments),
    "",
  ];
  const paired = (name, figure) => [
    name,
    percent(figure.live),
    percent(figure.trial),
    figure.interval ? `${points(figure.interval.low)} to ${points(figure.interval.high)} points` : "",
  ];
  return html`
    <p>The two agree on ${part(sum((decision) => decisions[decision][decision]), payments)} of ${counted(payments, "payment")}.</p>
    <${Table} heading=${["", "Live", "Trial", "Difference"]}
              rows=${[...DECISIONS.map(made), paired("precision", trial.precision), paired("recall", trial.recall)]} />
    <p class="note">
      From ${counted(trial.frauds, "known fraud")}. Each difference is a 95% interval that allows for any truth about
      the ${counted(trial.open, "open payment")} that either model blocks.
    </p>
    ${unscored}`;
}
