// What is shown without a token: how to get in and, where scoring is open, the live model at work.

import { Card, Fault, Panel, submitted } from "../parts/layout.js";
import { ModelFacts, TryPayment } from "../parts/model.js";
import { html } from "../rendering.js";
import { login, signIn, useAnswer } from "../requests.js";

const COMMANDS = `export FRAUDSCORE_ADMIN_TOKEN=$(openssl rand -hex 16)
echo $FRAUDSCORE_ADMIN_TOKEN
make serve ARGS="--database sqlite:///decisions.db"`;

// `refusal` is the service's answer to the request for a session.
export function Welcome({ refusal }) {
  const model = useAnswer("model");
  const isOff = refusal.message.includes("route is off");
  return html`
    ${isOff ? html`<${TurnOn} />` : html`<${SignIn} />`}
    ${model.data && html`
      <${Panel} title="Live model" answer=${model}>${(data) => html`<${ModelFacts} model=${data} />`}<//>
      <${TryPayment} version=${model.data.version} />`}`;
}

const TurnOn = () => html`<${Card} title="Turn on the rest">
  <p>Traffic, the review queue and changes of model need a token and a decision log. Stop the service, and run:</p>
  <pre>${COMMANDS}</pre>
  <p class="note">
    Then reload this page and enter the token. Outside a checkout, the last line is
    ${" "}<code>fraudscore serve --database sqlite:///decisions.db</code>.
  </p>
<//>`;

function SignIn() {
  const { token, wasRefused } = login.use(); // A token that is still here is the API key.
  return html`<${Card} title="Sign in">
    <form class="line" onSubmit=${submitted((fields) => signIn(fields.token.trim()))}>
      <input name="token" type="password" aria-label="Admin or review token" placeholder="Admin or review token"
             pattern="[ -~]+" autocomplete="off" required autofocus />
      <button class="primary">Sign in</button>
    </form>
    <${Fault} text=${(token || wasRefused) && "That token is not accepted. Enter the current admin or review token."} />
    <p class="note">It is the service's FRAUDSCORE_ADMIN_TOKEN or FRAUDSCORE_REVIEW_TOKEN. This tab keeps it until you sign out.</p>
  <//>`;
}
