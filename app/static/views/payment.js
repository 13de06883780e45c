// One payment: its outcome, why it was decided so, its inputs, and the other payments of its keys.

import { address, moment, number } from "../format.js";
import { Reasons } from "../parts/charts.js";
import { Card, Facts, Panel, Table, Tag } from "../parts/layout.js";
import { KeyPayments, Payments } from "../parts/payments.js";
import { html } from "../rendering.js";
import { useAnswer } from "../requests.js";

export function Payment({ query: { id = "" } }) {
  const answer = useAnswer(`console/payment?${new URLSearchParams({ id })}`);
  const payment = answer.data;
  return html`
    <${Panel} title="Payment ${id}" answer=${answer} wide>${() => html`<${Payments} list=${[payment]} asOf=${answer.asOf} />`}<//>
    ${payment && html`
      <${Why} payment=${payment} />
      <${Card} title="Inputs" wide>
        <${Facts} of=${[["id", id], ...Object.entries(payment.inputs ?? payment.features)].map(([name, value]) => [name, String(value ?? "blank")])} />
        ${payment.earlier.length > 0 && html`<${Others} decisions=${payment.earlier} />`}
      <//>
      ${payment.keys?.map((key) => html`<${KeyPayments} key=${address(key, { id })} name=${key} except=${id} />`)}`}`;
}

const isByTrial = ({ trial, model_version: version }) => trial?.model_version === version;

const Why = ({ payment }) => html`<${Card} title="Why" wide>
  <p>
    <${Tag} text=${payment.decision} /> by ${payment.model_version}, for a log2 ratio
    of <b>${number(payment.log2_ratio, 2)}</b>. Its thresholds were ${number(payment.review_threshold, 2)} to review
    and ${number(payment.threshold, 2)} to block.
  </p>
  ${isByTrial(payment) && html`<p>
    A trial decided this payment. The live model, ${payment.live.model_version}, would have said <${Tag} text=${payment.live.decision} />.
  </p>`}
  ${payment.reasons ? html`<${Reasons} of=${payment} />`
    : html`<p class="note">Release 0.1.0 logged this decision without its model, so its reasons are not known.</p>`}
<//>`;

const Others = ({ decisions }) => html`
  <h3>Other decisions on this id</h3>
  <${Table} heading=${["When", "Version", "Log2 ratio", "Decision"]}
            rows=${decisions.map((d) => [moment(d.time), d.model_version, number(d.log2_ratio, 2), d.decision])} />`;
