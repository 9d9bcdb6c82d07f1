// An API's records by state, unknown outcomes first of all.
import { h, show } from '../lib/dom.js';
import { choiceField, textField } from '../lib/fields.js';
import { form } from '../lib/form.js';
import { idOf } from '../lib/names.js';
import { pager } from '../lib/pager.js';
import { contains, picker } from '../lib/picker.js';
import { remember } from '../lib/router.js';
import { card, code, empty, heading, link, muted } from '../lib/widgets.js';
import { STATES, timeText, UNKNOWN } from '../lib/words.js';
import { stateBadge } from './record.js';

const COLUMNS = {
  'Operation id': (record) => link(record.name, code(record.operationId)),
  State: stateBadge,
  Status: (record) => record.status?.toString() ?? muted('None'),
  Claimed: (record) => timeText(record.claimTime),
  'Remembered until': (record) => timeText(record.expireTime),
};

export function recordsView({ query, signal }) {
  const api = picker('parent', 'API', 'apis', { value: query.get('api') ?? '' });
  const state = choiceField(
    'state',
    'State',
    { ...STATES, RECORD_STATE_UNSPECIFIED: 'Any' },
    { value: query.get('state') },
  );
  const operation = textField('operation', 'Operation id', { value: query.get('operation') ?? '', placeholder: 'Any' });
  const records = pager('Records', COLUMNS, signal);
  const results = h('div', {}, empty('Choose an API to list its records.'));

  function run() {
    const name = api.resource();
    const matches = contains(operation.text);
    const unknowns = state.text === UNKNOWN && !operation.text;
    remember('records', { api: idOf(name), state: state.text, operation: operation.text });
    show(results, records);
    records.list({
      collection: `${name}/records`,
      query: { state: state.text },
      keep: (record) => matches(record.operationId),
      none: `${name} has no ${unknowns ? 'unknown outcomes' : 'such records'}.`,
    });
  }

  if (api.text) run();
  return [
    heading(
      'Records',
      'An unknown outcome is a request that may or may not have run. Look for its operation id at your provider, then resolve it.',
    ),
    card('', form({ layout: 'filter', content: [api, state, operation], action: 'List', style: '', run }), results),
  ];
}
