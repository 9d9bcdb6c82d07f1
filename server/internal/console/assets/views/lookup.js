// Why a request gets the answer it gets. Nothing typed here reaches the address bar.
import { h, show } from '../lib/dom.js';
import { checkField, choiceField, linesField, row, textField } from '../lib/fields.js';
import { form } from '../lib/form.js';
import { picker } from '../lib/picker.js';
import { Code, invalid, onCode } from '../lib/problem.js';
import { get, post } from '../lib/rest.js';
import { badge, card, code, empty, facts, heading, link, notice } from '../lib/widgets.js';
import { HEADER } from '../lib/words.js';
import { identifier, policyLink } from './policy-facts.js';
import { recordCard } from './record.js';

const DECISIONS = {
  DECISION_PROCEED: ['good', 'Would run'],
  DECISION_PASS: ['warn', 'Would pass unchecked'],
  DECISION_REPLAY: ['good', 'Would be replayed'],
};

export function lookupView({ query }) {
  const api = picker('api', 'API', 'apis', { value: query.get('api') ?? '' });
  const client = textField('client', 'Client', { hint: 'The caller’s authenticated name.' });
  const key = textField('key', 'Key', {
    hint: 'Sent in the header that the policy reads. Leave it empty if the policy reads the body.',
  });
  const method = choiceField('method', 'Method', { POST: 'POST', PATCH: 'PATCH' });
  const path = textField('path', 'Path', { value: '/', hint: 'With its query.' });
  const body = linesField('body', 'Body', { rows: 4, class: 'mono' });
  const headers = linesField('headers', 'Other headers', {
    lines: ['Content-Type: application/json'],
    class: 'mono',
    hint: 'One on each line, as Name: value.',
  });
  const protoJson = checkField('protoJson', 'The body is proto JSON', {
    hint: 'Identifier fields match by proto name or JSON name.',
  });
  const more = h('details', {}, h('summary', {}, 'More of the request'), headers, protoJson);
  const result = h(
    'div',
    { tabindex: -1 },
    card('Answer', empty('Describe a request to see what it would get, and why.')),
  );

  async function keyHeader(name) {
    const policy = key.text && (await get(`${name}:effectivePolicy`).catch(onCode(Code.NOT_FOUND, () => undefined)));
    if (!policy) return [];
    if (policy.identifierSource !== HEADER)
      throw invalid('key', 'This API’s policy reads the body. Leave the key empty, and give the body.');
    return [{ name: policy.headerName, value: key.text }];
  }

  async function run() {
    // An earlier answer must not pass for this request's.
    show(result);
    const name = api.resource();
    const request = {
      client: client.matching(/./, 'This is required: each client has its own keys.'),
      method: method.text,
      path: path.text,
      headers: joined([...headers.headers, ...(await keyHeader(name))]),
      body: body.control.value,
      protoJson: protoJson.control.checked,
    };
    const answer = await post(`${name}:explain`, request);
    show(
      result,
      answerCard(answer),
      answer.record && recordCard(answer.record, () => question.requestSubmit()),
    ).focus();
  }

  const question = form({ content: [row(api, client), key, row(method, path), body, more], action: 'Look up', run });
  return [
    heading('Look up a key', 'What a request would get if it were sent now. Looking claims nothing.'),
    h('div', { class: 'columns even' }, card('Request', question), result),
  ];
}

/** Joins a repeated header with commas, as a check expects. */
function joined(headers) {
  const byName = Map.groupBy(headers, ({ name }) => name.toLowerCase());
  return Object.fromEntries([...byName].map(([name, repeats]) => [name, repeats.map(({ value }) => value).join(', ')]));
}

function answerCard({ decision, reason, summary, policy, policySource, identifier: read, record }) {
  const scoped = !record && read && policy.scope === 'SCOPE_OPERATION';
  return card(
    'Answer',
    h('p', {}, badge(...(DECISIONS[decision] ?? ['bad', 'Would be refused'])), ' ', reason && code(reason)),
    h('p', {}, summary),
    reason === 'KEY_REUSED' &&
      notice(
        'plain',
        'The key was found, and its record is below. The method, path or body given here differs from the first request’s.',
      ),
    scoped &&
      notice(
        'plain',
        'Under this policy the method and path are part of the identity. Check that they are the request’s own.',
      ),
    policy &&
      facts({
        Policy: policyLink(policy),
        'Attached to': link(policySource, policySource),
        Reads: identifier(policy),
        Identifier: read && code(read),
      }),
  );
}
