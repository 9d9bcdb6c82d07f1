// The list of policies, filtered by tag.
import { h, show } from '../lib/dom.js';
import { textField } from '../lib/fields.js';
import { form } from '../lib/form.js';
import { address, idOf } from '../lib/names.js';
import { pager } from '../lib/pager.js';
import { remember } from '../lib/router.js';
import { card, heading, link, linkButton } from '../lib/widgets.js';
import { MODES, windowText } from '../lib/words.js';
import { identifier, shadowBadge } from './policy-facts.js';

export function policiesView({ query, signal }) {
  const tags = new Set(query.getAll('tag'));
  const tag = textField('tag', 'Filter by tag');
  const chosen = h('div', { class: 'tags' });
  const policies = pager(
    'Policies',
    {
      Policy: (policy) => [link(policy.name, policy.displayName), h('small', {}, idOf(policy.name))],
      Mode: (policy) => [MODES[policy.mode], shadowBadge(policy)],
      Identifier: identifier,
      // A policy that the replica cannot read is listed with no settings.
      Window: (policy) => policy.window && windowText(policy.window),
      Tags: (policy) =>
        h(
          'div',
          { class: 'tags' },
          policy.tags?.map((text) => chip(text, `Filter by ${text}`, () => tags.add(text))),
        ),
    },
    signal,
  );

  function chip(text, label, change) {
    function onclick() {
      change();
      list();
      tag.control.focus();
    }
    return h('button', { type: 'button', class: 'tag', 'aria-label': label, onclick }, text);
  }

  function list() {
    const filter = { tag: [...tags] };
    remember('policies', filter);
    show(
      chosen,
      filter.tag.map((text) => chip(`${text} ×`, `Stop filtering by ${text}`, () => tags.delete(text))),
    );
    policies.list({
      collection: 'policies',
      query: filter,
      none: tags.size
        ? 'No policy has every chosen tag. Letter case counts.'
        : 'No policies yet. Create one, then attach it to an API or a group.',
    });
  }

  function run() {
    if (tag.text) tags.add(tag.text);
    tag.control.value = '';
    list();
  }

  list();
  return [
    heading(
      'Policies',
      'How requests are identified, how long they are remembered, and what a duplicate gets.',
      linkButton('New policy', address('new/policy'), 'primary'),
    ),
    card('', form({ layout: 'filter', content: tag, action: 'Filter', style: '', others: chosen, run }), policies),
  ];
}
