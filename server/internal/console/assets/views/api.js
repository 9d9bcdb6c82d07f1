// Creating and editing one API.
import { h } from '../lib/dom.js';
import { textField } from '../lib/fields.js';
import { address, idOf } from '../lib/names.js';
import { picker } from '../lib/picker.js';
import { Code, invalid, onCode } from '../lib/problem.js';
import { get } from '../lib/rest.js';
import { card, facts, heading, link, linkButton, notice } from '../lib/widgets.js';
import { attachment, RUNS_AGAIN } from './attachment.js';
import { editor } from './editor.js';
import { policyFacts, policyLink } from './policy-facts.js';
import { creation, deleteButton } from './resource.js';

const UNCHECKED = 'This API will have no policy. Its requests will pass unchecked, so duplicates will run.';

function apiForm(api, idField) {
  const group = picker('group', 'Group', 'apiGroups', {
    value: idOf(api.group),
    optional: true,
    hint: 'Optional. The group’s policy applies while the API has none of its own.',
  });
  const cap = textField('maxRecords', 'Record cap', {
    value: api.maxRecords,
    inputmode: 'numeric',
    hint: 'Optional. New claims get 503 while the API holds this many records.',
  });
  return {
    content: [idField, group, cap],
    read: () => ({
      group: group.resource(),
      maxRecords: cap.matching(/^\d{0,18}$/, 'Give a whole number, or nothing for no cap.') || undefined,
    }),
  };
}

const apiFacts = (api) => ({
  Group: idOf(api.group),
  'Record cap': api.maxRecords,
  'Attached policy': idOf(api.policy),
});

const policyOfGroup = async (group) => (group ? (await get(group)).policy : undefined);

async function risksOf(stored, { group }) {
  if (stored.policy || !stored.group || stored.group === group) return [];
  const before = await policyOfGroup(stored.group);
  const after = await policyOfGroup(group).catch(
    onCode(Code.NOT_FOUND, (error) => {
      throw invalid('group', error.message);
    }),
  );
  if (!before || before === after) return [];
  return [after ? `This API will follow ${after} instead of ${before}. ${RUNS_AGAIN}` : UNCHECKED];
}

export const newApiView = () =>
  creation({ title: 'New API', collection: 'apis', idParameter: 'apiId', fieldsAround: (id) => apiForm({}, id) });

export async function apiView({ name }) {
  const api = await get(name);
  const inherited = await policyOfGroup(api.group);
  const effective = (api.policy || inherited) && (await get(`${name}:effectivePolicy`));
  const afterDetach = inherited
    ? `This API will follow its group’s policy, ${idOf(inherited)}. ${RUNS_AGAIN}`
    : UNCHECKED;
  return [
    heading(
      idOf(name),
      name,
      linkButton('Look up a key', address('lookup', { api: idOf(name) })),
      linkButton('Unknown outcomes', address('records', { api: idOf(name) })),
      deleteButton('API', api, 'Every check against it will fail with 500. Its records stay until their windows end.'),
    ),
    h(
      'div',
      { class: 'columns' },
      card(
        'Effective policy',
        effective
          ? facts({
              Policy: policyLink(effective),
              From: api.policy ? 'This API' : ['Its group, ', link(api.group)],
              ...policyFacts(effective),
            })
          : notice(
              'warn',
              'No policy applies, so requests pass unchecked and duplicates run. Attach a policy, or join a group that has one.',
            ),
      ),
      h(
        'div',
        {},
        attachment(api, { afterDetach, inherited }),
        card('Settings', editor(api, { mask: 'group,maxRecords', fieldsOf: apiForm, factsOf: apiFacts, risksOf })),
      ),
    ),
  ];
}
