// The list of APIs, with the policy that applies to each.
import { address, idOf } from '../lib/names.js';
import { all } from '../lib/rest.js';
import { badge, heading, link, linkButton, muted } from '../lib/widgets.js';
import { count } from '../lib/words.js';
import { directory } from './directory.js';
import { policyLink } from './policy-facts.js';

export async function apisView(visit) {
  const [groups, policies] = await Promise.all([all('apiGroups'), all('policies')]);
  function effective(api) {
    const name = api.policy ?? groups.get(api.group)?.policy;
    if (!name) return badge('warn', 'Unchecked');
    return [policyLink(policies.get(name) ?? { name }), !api.policy && muted(` from ${idOf(api.group)}`)];
  }
  const columns = {
    API: (api) => link(api.name),
    Group: (api) => (api.group ? link(api.group) : muted('None')),
    'Effective policy': effective,
    'Record cap': (api) => (api.maxRecords ? count(api.maxRecords) : muted('None')),
  };
  return [
    heading(
      'APIs',
      'The services that you guard. An API’s own policy wins over its group’s.',
      linkButton('New API', address('new/api'), 'primary'),
    ),
    directory(
      { label: 'APIs', collection: 'apis', columns, none: 'No APIs yet. Create one for each service that you guard.' },
      visit,
    ),
  ];
}
