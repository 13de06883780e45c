// Lists of payments to label. Every cell has a fixed size, so a label never moves a button.

import { address, moment, number } from "../format.js";
import { label, saves, standing, undoLast, word } from "../labelling.js";
import { html, useState } from "../rendering.js";
import { useAnswer } from "../requests.js";
import { Panel, Tag } from "./layout.js";
import { tell } from "./messages.js";

const KEY_PAGE = 10;
const STATES = { saving: "Saving…", failed: "Not saved", unsure: "May have been saved" };

function described({ state, fraud: given, verdict: { fraud, labelled } }) {
  if (state in STATES) return STATES[state];
  if (fraud === null) return state === "saved" ? "Undone" : "No outcome";
  if (!labelled) return `Reported: ${word(fraud)}`;
  return `${state === "saved" && given !== null ? "Saved" : "Labelled"}: ${word(fraud)}`;
}

function Row({ payment, asOf }) {
  const { id, inputs = {}, features } = payment;
  const now = standing(payment, asOf);
  const texts = Object.entries(inputs).filter(([name, value]) => !(name in features) && value !== null);
  const give = (fraud) => () => label(payment, now.verdict, fraud);
  const undo = (click) => click.detail < 2 && label(payment, now.verdict, null); // A double click undoes one label.
  return html`<li class="payment" tabindex="-1" data-stop data-id=${id}>
    <a class="id" dir="auto" href=${address("#/payment", { id })} title=${id}>${id}</a>
    <time class="note">${moment(payment.time)}</time>
    <span class="inputs note" title=${texts.map((pair) => pair.join(": ")).join("\n")}>
      ${texts.map(([, value]) => html`<span><bdi>${String(value)}</bdi></span>`)}
    </span>
    <b class="amount" title=${payment.amount}>${number(payment.amount, 2)}</b>
    <span class="decision"><${Tag} text=${payment.decision} /></span>
    <span class="state ${now.state}" role="status">${described(now)}</span>
    <span class="buttons">
      <button class="block" data-key="f" aria-pressed=${now.verdict.fraud === true} onClick=${give(true)}>Fraud</button>
      <button class="allow" data-key="n" aria-pressed=${now.verdict.fraud === false} onClick=${give(false)}>Not fraud</button>
      <button disabled=${!now.verdict.labelled} onClick=${undo}>Undo</button>
    </span>
  </li>`;
}

export function Payments({ list, asOf, empty }) {
  saves.use();
  if (!list.length) return html`<p class="note">${empty}</p>`;
  return html`<ul>${list.map((payment) => html`<${Row} key=${payment.id} payment=${payment} asOf=${asOf} />`)}</ul>`;
}

// The logged payments of one key, such as `card:c1`, newest first.
export function KeyPayments({ name, except }) {
  const [cursors, setCursors] = useState([]);
  const answer = useAnswer(address("decisions", { key: name, limit: KEY_PAGE, cursor: cursors.at(-1) }));
  const other = except ? "other " : "";
  return html`<${Panel} title="Payments of ${name.replace(":", " ")}" answer=${answer} wide>${(list) => html`
    <${Payments} list=${list.filter(({ id }) => id !== except)} asOf=${answer.asOf} empty="The log has no ${other}payment of it." />
    ${(answer.cursor || cursors.length > 0) && html`<footer>
      <button disabled=${!cursors.length} onClick=${() => setCursors(cursors.slice(0, -1))}>Newer</button>
      <button disabled=${!answer.cursor} onClick=${() => setCursors([...cursors, answer.cursor])}>Older</button>
    </footer>`}`}
  <//>`;
}

export const KeysHelp = () => html`<p class="keys note">
  <kbd>j</kbd> <kbd>k</kbd> move · <kbd>f</kbd> fraud · <kbd>n</kbd> not fraud · <kbd>u</kbd> undo · <kbd>Enter</kbd> open
  · <kbd>/</kbd> search
</p>`;

// The keys act on the row that has the focus, but `u` goes back to the one that was labelled last.
export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("input, textarea, select, dialog")) return;
  const stops = [...document.querySelectorAll("[data-stop]")];
  const at = stops.indexOf(target.closest("[data-stop]"));
  if (key === "j" || key === "k") {
    stops[at < 0 ? 0 : at + (key === "j" ? 1 : -1)]?.focus();
  } else if (key === "/") {
    event.preventDefault();
    document.querySelector("[type=search]")?.focus();
  } else if (key === "Enter" && target.matches(".payment")) {
    target.querySelector("a").click();
  } else if (key === "u" && !event.repeat && stops.length > 0) {
    undoLast().then((id) => id && goBackTo(id));
  } else if (["f", "n"].includes(key) && stops[at]?.matches(".payment") && !event.repeat) {
    stops[at].querySelector(`[data-key=${key}]`).click();
    target.blur(); // After the last row, one key too many must not label it again.
    if (stops[at].closest("section").contains(stops[at + 1] ?? null)) stops[at + 1].focus();
  }
}

function goBackTo(id) {
  const row = [...document.querySelectorAll(".payment")].find(({ dataset }) => dataset.id === id);
  if (row) row.focus();
  else tell(`Undoing the label on ${id}.`);
}
