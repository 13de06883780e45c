// Bars for reasons and drift, and columns for traffic.

import { moment, number } from "../format.js";
import { html } from "../rendering.js";

export const DECISIONS = ["allow", "review", "block"];
const REASONS = 10;
const DIGITS = { maximumFractionDigits: 2, maximumSignificantDigits: 2, roundingPriority: "morePrecision" };

// Bars from zero, with a vertical line at `rule`. Each row is {name, value, text, tone}.
export function Bars({ rows, rule }) {
  const values = [0, rule * 1.2, ...rows.map((row) => row.value)];
  const low = Math.min(...values);
  const share = (length) => `${(100 * length) / (Math.max(...values) - low || 1)}%`;
  return html`<div class="bars">${rows.map(({ name, value, text, tone }) => html`
    <span>${name}</span>
    <div class="track">
      <div class="bar ${tone}" style=${{ left: share(Math.min(value, 0) - low), width: share(Math.abs(value)) }} />
      <div class="rule" style=${{ left: share(rule - low) }} />
    </div>
    <span>${text}</span>`)}
  </div>`;
}

// The strongest reasons of an answer or a decision. With the rest and the base, they add up to its score.
export function Reasons({ of: { reasons, base, features = {}, history } }) {
  const weak = reasons.toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution)).slice(REASONS);
  const rows = reasons.filter((reason) => !weak.includes(reason)).map(({ feature, contribution, value = features[feature] }) => {
    const text = typeof value === "number" ? value.toLocaleString("en", DIGITS) : String(value ?? "none");
    return [value === undefined ? feature : html`${feature}: <b><bdi>${text}</bdi></b>`, contribution];
  });
  if (weak.length) rows.push([`${weak.length} weaker reasons`, weak.reduce((sum, reason) => sum + reason.contribution, 0)]);
  const bars = rows.map(([name, value]) => ({ name, value, text: number(value, 2), tone: value > 0 ? "block" : "allow" }));
  return html`
    ${history === false && html`<p class="warning">It was scored without its history, which could not be read.</p>`}
    <p class="legend note">
      <span class="allow">towards legitimate</span><span class="block">towards fraud</span>
    </p>
    <${Bars} rows=${bars} rule=${0} />
    <p class="note">
      The log2 ratio is these bars plus the model's base, ${number(base, 2)}.${history && " Past payments fade with age, so counts are not whole."}
    </p>`;
}

// One chart a decision, each on its own scale: blocks would not show beside allows.
export function Traffic({ series }) {
  if (!series.length) return html`<p class="note">No decisions in this period.</p>`;
  const ticks = [series[0].since, series[series.length >> 1].since, series.at(-1).until];
  return html`
    ${DECISIONS.map((decision) => {
      const most = Math.max(...series.map((span) => span[decision]));
      return html`
        <div class="between note"><span>${decision}</span><span>tallest: ${number(most)}</span></div>
        <div class="columns ${decision}">${series.map((span) => html`
          <div title="${number(span[decision])} from ${moment(span.since)}"
               style=${{ height: `${(100 * span[decision]) / (most || 1)}%` }} />`)}
        </div>`;
    })}
    <div class="between axis note">${ticks.map((time) => html`<time>${moment(time).replace(" ", "\n")}</time>`)}</div>`;
}
