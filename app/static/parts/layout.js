// The panels, lists of facts and tables that the views are made of.

import { clock } from "../format.js";
import { html } from "../rendering.js";

export const Tag = ({ text, tone = text }) => html`<span class="tag ${tone}">${text}</span>`;
export const Fault = ({ text }) => text && html`<p class="fault">${text}</p>`;

// A section that shows `children(answer.data)`, or why it cannot, and says how old the data is.
export function Panel({ title, answer, tools, wide, children }) {
  const { data, error, isBusy, asOf } = answer;
  const isStale = data && answer.isStale;
  let age = data ? `As of ${clock(asOf)}` : "";
  if (isStale) age = `Stale, from ${clock(asOf)}. ${error?.message ?? "Waiting for the service."}`;
  return html`<section class=${wide && "wide"} aria-label=${title} aria-busy=${isBusy}>
    <header><h2 title=${title}>${title}</h2>${tools}</header>
    <p class="age ${isStale && "warning"}" title=${age}>${age}</p>
    <div class=${isStale && "stale"}>
      ${data ? children(data) : error ? html`<${Fault} text=${error.message} />` : html`<p class="note loading">Loading…</p>`}
    </div>
  </section>`;
}

// A panel with nothing to load.
export const Card = ({ title, wide, children }) =>
  html`<section class=${wide && "wide"} aria-label=${title}><h2>${title}</h2>${children}</section>`;

// `of` is an object, or pairs where the names are users' own. A fact with no value is left out.
export function Facts({ of }) {
  const pairs = (Array.isArray(of) ? of : Object.entries(of)).filter(([, value]) => value !== undefined);
  return html`<dl>${pairs.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

export const Table = ({ heading, rows }) => html`<div class="scroll"><table>
  <thead><tr>${heading.map((cell) => html`<th>${cell}</th>`)}</tr></thead>
  <tbody>${rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
</table></div>`;

// A choice that is part of the view's address. `options` gives the text of each value.
export const Choice = ({ name, value, options, to }) =>
  html`<select aria-label=${name} value=${value} onChange=${(event) => (location.hash = to(event.target.value))}>
    ${options.map(([option, text]) => html`<option value=${option}>${text}</option>`)}
  </select>`;

// An event handler for a form, which is given the form's fields.
export const submitted = (action) => (event) => {
  event.preventDefault();
  action(Object.fromEntries(new FormData(event.target)));
};

export const NoLog = () => html`<${Card} title="There is no decision log" wide>
  <p>Traffic, drift, the review queue and previews come from the log. Start the service with one:</p>
  <pre>fraudscore serve --database sqlite:///decisions.db</pre>
<//>`;
