// The latest labels of all analysts, to change or undo, after this tab's own that may be lost.

import { isDoubtful, saves } from "../labelling.js";
import { Card, Panel } from "../parts/layout.js";
import { Payments } from "../parts/payments.js";
import { html, useState } from "../rendering.js";
import { useAnswer } from "../requests.js";

export function Labels() {
  const answer = useAnswer("console/labels");
  // Taken once, so that a row stays in place when it is saved after all.
  const [doubtful] = useState(() => [...saves.value.values()].filter(isDoubtful).map((save) => save.payment));
  return html`
    ${doubtful.length > 0 && html`<${Card} title="Labels to give again" wide><${Payments} list=${doubtful} asOf=${0} /><//>`}
    <${Panel} title="Recent labels" answer=${answer} wide>${(list) => html`
      <${Payments} list=${list} asOf=${answer.asOf} empty="No payment has been labelled in the console yet." />`}
    <//>`;
}
