// The review queue, and the search of the whole log.

import { address, number } from "../format.js";
import { saves, standing } from "../labelling.js";
import { Card, Choice, Panel, submitted } from "../parts/layout.js";
import { KeyPayments, KeysHelp, Payments } from "../parts/payments.js";
import { html } from "../rendering.js";
import { useAnswer } from "../requests.js";

const ORDERS = [["newest", "Newest first"], ["amount", "Largest amount first"]];

export function Queue({ session, query: { q, order = "newest", cursor } }) {
  const keys = session.keys.filter((key) => key.length === 1).flat();
  const hint = `Search by ${["id", ...keys].join(" or ")}`;
  const search = submitted((fields) => (location.hash = address("#/queue", { q: fields.q.trim() })));
  return html`
    <div class="wide toolbar">
      <form class="line" onSubmit=${search}>
        <input key=${q} name="q" type="search" aria-label=${hint} placeholder=${hint} defaultValue=${q} />
        <button>Search</button>
      </form>
      <${KeysHelp} />
    </div>
    ${q ? html`<${Found} text=${q} keys=${keys} />` : html`<${Waiting} order=${order} cursor=${cursor} />`}`;
}

// It is read again only on request, so no row slides under the pointer.
function Waiting({ order, cursor }) {
  const answer = useAnswer(address("console/queue", { order, cursor }));
  const page = (parameters) => address("#/queue", { order, ...parameters });
  const tools = html`<${Choice} name="Order" value=${order} options=${ORDERS} to=${(value) => page({ order: value })} />`;
  saves.use();
  return html`<${Panel} title="Review queue" answer=${answer} tools=${tools} wide>${({ waiting, payments }) => {
    const done = payments.filter((payment) => standing(payment, answer.asOf).verdict.fraud !== null).length;
    return html`
      <p class="count"><b>${number(waiting - done)} waiting</b> <span class="note">for an outcome</span></p>
      <${Payments} list=${payments} asOf=${answer.asOf}
                   empty=${cursor ? "This is the end of the queue." : "Every reviewed or blocked payment has an outcome."} />
      <footer>
        ${cursor && html`<a href=${page({})}>First page</a>`}
        ${answer.cursor && html`<a data-stop href=${page({ cursor: answer.cursor })}>Next page</a>`}
      </footer>`;
  }}<//>`;
}

function Found({ text, keys }) {
  const answer = useAnswer(address("console/payment", { id: text }));
  const title = `Payment ${text}`;
  return html`
    ${answer.error?.status === 404
      ? html`<${Card} title=${title} wide><p class="note">No payment has exactly this id.</p><//>`
      : html`<${Panel} title=${title} answer=${answer} wide>${(data) => html`<${Payments} list=${[data]} asOf=${answer.asOf} />`}<//>`}
    ${keys.map((key) => html`<${KeyPayments} key="${key}:${text}" name="${key}:${text}" />`)}`;
}
