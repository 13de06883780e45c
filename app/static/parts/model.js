// The live model, and the form that tries a payment on it.

import { number, percent } from "../format.js";
import { html, useState } from "../rendering.js";
import { useAnswer } from "../requests.js";
import { Reasons } from "./charts.js";
import { Facts, Fault, Panel, Tag, submitted } from "./layout.js";

export function ModelFacts({ model }) {
  const threshold = (name) => number(model[name], 2) + (model[`${name}_source`] === "setting" ? " (server setting)" : "");
  return html`
    <${Facts} of=${{
      Version: model.version + (model.pretrained ? " (pretrained)" : ""),
      Inputs: model.inputs.length,
      "Blocks at": threshold("threshold"),
      "Reviews at": threshold("review_threshold"),
    }} />
    <${Fault} text=${model.load_error} />`;
}

export function TryPayment({ version }) {
  const example = useAnswer("console/example", { subject: version });
  const [typed, setTyped] = useState(null);
  const [sent, setSent] = useState({ text: null });
  return html`<${Panel} title="Try a payment" answer=${example} wide>${(data) => {
    const usual = JSON.stringify(data, null, 1).replaceAll("\n", "");
    const text = typed ?? usual;
    return html`
      <form onSubmit=${submitted(() => setSent({ text: typed }))}>
        <textarea rows="4" aria-label="Payment as JSON" spellcheck=${false} required
                  value=${text} onInput=${(event) => setTyped(event.target.value)} />
        <button class="primary">Score</button> <span class="note">Nothing is logged or counted.</span>
      </form>
      ${typed === sent.text ? html`<${Verdict} key=${sent} text=${text} />` : html`<p class="note">This text is not scored yet.</p>`}`;
  }}<//>`;
}

function Verdict({ text }) {
  const { data, error, isBusy } = useAnswer("console/score", { body: text });
  if (isBusy) return html`<p class="note">Scoring…</p>`;
  if (error) return html`<${Fault} text=${error.message} />`;
  return html`
    <p role="status">
      <${Tag} text=${data.decision} /> by ${data.model_version}: log2 ratio ${number(data.log2_ratio, 2)},
      ${" "}probability of fraud ${percent(data.probability, 2)}.
    </p>
    ${data.imputed?.length > 0 && html`<p class="warning">Blanks filled with their usual value: ${data.imputed.join(", ")}.</p>`}
    <${Reasons} of=${data} />`;
}
