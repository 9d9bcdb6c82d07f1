// The list of groups.
import { address } from '../lib/names.js';
import { all } from '../lib/rest.js';
import { heading, link, linkButton, muted } from '../lib/widgets.js';
import { directory } from './directory.js';
import { policyLink } from './policy-facts.js';

export async function groupsView(visit) {
  const policies = await all('policies');
  const columns = {
    Group: (group) => link(group.name),
    Policy: ({ policy: name }) => (name ? policyLink(policies.get(name) ?? { name }) : muted('None')),
  };
  return [
    heading(
      'Groups',
      'APIs that share a policy. They never share identities.',
      linkButton('New group', address('new/group'), 'primary'),
    ),
    directory(
      {
        label: 'Groups',
        collection: 'apiGroups',
        columns,
        none: 'No groups yet. A group gives one policy to many APIs.',
      },
      visit,
    ),
  ];
}
