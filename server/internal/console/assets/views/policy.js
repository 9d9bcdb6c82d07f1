// Creating and editing one policy.
import { h } from '../lib/dom.js';
import { pager } from '../lib/pager.js';
import { get } from '../lib/rest.js';
import { card, heading, link } from '../lib/widgets.js';
import { editor } from './editor.js';
import { policyFacts, shadowBadge } from './policy-facts.js';
import { policyForm } from './policy-form.js';
import { creation, deleteButton } from './resource.js';

export const newPolicyView = () =>
  creation({
    title: 'New policy',
    collection: 'policies',
    idParameter: 'policyId',
    fieldsAround: (id) => policyForm({}, id),
  });

export async function policyView({ name, signal }) {
  const policy = await get(name);
  function holders(title, column, collection, none) {
    const list = pager(title, { [column]: (holder) => link(holder.name) }, signal);
    list.list({ collection, keep: (holder) => holder.policy === name, none });
    return card(title, list);
  }
  return [
    heading(
      policy.displayName,
      [name, shadowBadge(policy)],
      deleteButton('policy', policy, 'This cannot be undone. A policy that is attached must be detached first.'),
    ),
    h(
      'div',
      { class: 'columns' },
      card('', editor(policy, { mask: '*', fieldsOf: policyForm, factsOf: policyFacts, risksOf })),
      h(
        'div',
        {},
        holders('Attached to APIs', 'API', 'apis', 'No API has it attached.'),
        holders('Attached to groups', 'Group', 'apiGroups', 'No group has it attached.'),
      ),
    ),
  ];
}

const identityOf = ({ identifierSource, identifierFields = [], scope }) =>
  JSON.stringify([identifierSource, identifierFields.toSorted(), scope]);

function risksOf(stored, values) {
  const headerChanged =
    stored.headerName && values.headerName && stored.headerName.toLowerCase() !== values.headerName.toLowerCase();
  return [
    identityOf(stored) !== identityOf(values) &&
      'The source, fields or scope change what an identity is. A retry of a request made before this change counts as new, and runs again.',
    headerChanged &&
      `Clients that still send ${stored.headerName} will ${values.keyOptional ? 'pass unchecked' : 'be refused'}.`,
    values.shadow && !stored.shadow && 'Shadow mode switches protection off. Duplicates are counted, and they run.',
    values.onAbandoned === 'ON_ABANDONED_RETRY' &&
      stored.onAbandoned !== values.onAbandoned &&
      'A retry will run work that may already have happened. That is safe only if the work is keyed by the operation id.',
  ];
}
