// One record, and what an operator can do to it.
import { confirmation, dialog } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { linesField, textField } from '../lib/fields.js';
import { address, idOf } from '../lib/names.js';
import { get, post } from '../lib/rest.js';
import { render } from '../lib/router.js';
import { toast } from '../lib/toast.js';
import { badge, button, card, code, facts, heading, link, linkButton } from '../lib/widgets.js';
import { CLAIMED, MODES, STATES, timeText, UNKNOWN } from '../lib/words.js';
import { onConflict } from './resource.js';

const TONES = { [UNKNOWN]: 'warn', RECORD_STATE_COMPLETED: 'good' };

export const stateBadge = ({ state }) => badge(TONES[state] ?? 'plain', STATES[state]);

export async function recordView({ name }) {
  return [
    heading('Record', name, linkButton('Unknown outcomes', address('records', { api: idOf(name) }))),
    recordCard(await get(name), render),
  ];
}

/** refresh shows the record afresh, once it has changed. */
export function recordCard(record, refresh) {
  const replays = record.mode === 'MODE_REPLAY';
  async function act(verb, request, message) {
    await post(`${record.name}:${verb}`, { ...request, etag: record.etag }).catch(onConflict('record', refresh));
    toast(message);
    refresh();
  }
  return card(
    'What is stored',
    facts({
      State: stateBadge(record),
      API: link(`apis/${idOf(record.name)}`),
      'Operation id': link(record.name, code(record.operationId)),
      Mode: MODES[record.mode],
      Claimed: timeText(record.claimTime),
      'Held until': timeText(record.holdExpireTime),
      'Remembered until': timeText(record.expireTime),
      Fence: record.recovered ? `${record.fence}, after a takeover` : record.fence,
      Status: record.status?.toString(),
      Response: replays && (record.responseRetained ? 'Stored' : 'Not stored'),
    }),
    h(
      'div',
      { class: 'actions' },
      [UNKNOWN, CLAIMED].includes(record.state) && [
        button('It ran…', () => resolveAsRan(record, replays, act)),
        button('It did not run…', () => resolveAsNotRun(record, act), 'caution'),
      ],
      record.responseRetained && button('Erase the response…', () => erase(record, act), 'caution'),
    ),
  );
}

function resolveAsRan(record, replays, act) {
  const status = textField('response.status', 'Status', {
    inputmode: 'numeric',
    hint: 'The HTTP status, such as 201.',
  });
  const headers = linesField('response.headers', 'Headers', {
    lines: ['Content-Type: application/json'],
    class: 'mono',
    hint: 'One on each line, as Name: value.',
  });
  const body = linesField('response.body', 'Body', { rows: 4, class: 'mono' });
  dialog({
    title: 'Record that it ran?',
    content: [
      h(
        'p',
        {},
        'Operation ',
        code(record.operationId),
        ` will count as done until ${timeText(record.expireTime)}. `,
        `Every retry will ${replays ? 'get this response' : 'be refused as already processed'}, and none will run. `,
        'If it did not in fact run, the client is told of work that nobody did. This cannot be undone.',
      ),
      status,
      replays && [headers, body],
    ],
    action: 'Record as ran',
    style: 'danger',
    run() {
      const response = { status: Number(status.matching(/^[2-5]\d\d$/, 'Give a status from 200 to 599.')) };
      if (replays) Object.assign(response, { headers: headers.headers, body: body.control.value });
      return act('resolve', { response }, 'Recorded that it ran.');
    },
  });
}

const resolveAsNotRun = (record, act) =>
  confirmation({
    title: 'Free this key?',
    consequences: [
      [
        'The next retry will run. If operation ',
        code(record.operationId),
        ' did in fact run, it will then have run twice. Check with your provider first.',
      ],
      record.state === CLAIMED &&
        'In reject mode a request that succeeded, or is still running, also shows as claimed.',
    ],
    action: 'Free the key',
    run: () => act('resolve', { didNotRun: true }, 'Freed the key. The next retry runs.'),
  });

const erase = (record, act) =>
  confirmation({
    title: 'Erase the stored response?',
    consequences: [
      `The request still cannot run again before ${timeText(record.expireTime)}. Retries will get 409 RESPONSE_NOT_RETAINED in place of the response. This cannot be undone.`,
    ],
    action: 'Erase',
    run: () => act('erase', {}, 'Erased the response.'),
  });
