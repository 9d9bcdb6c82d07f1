// A list of APIs or groups that can be searched by id.
import { textField } from '../lib/fields.js';
import { form } from '../lib/form.js';
import { idOf } from '../lib/names.js';
import { pager } from '../lib/pager.js';
import { contains } from '../lib/picker.js';
import { remember } from '../lib/router.js';
import { card } from '../lib/widgets.js';

export function directory({ label, collection, columns, none }, { query, signal }) {
  const search = textField('id', 'Find by id', { value: query.get('id') ?? '' });
  const results = pager(label, columns, signal);
  function run() {
    const { text } = search;
    const matches = contains(text.replace(`${collection}/`, ''));
    // A page that was left while it loaded must not take the address back.
    if (!signal.aborted) remember(collection, { id: text });
    results.list({
      collection,
      keep: ({ name }) => matches(idOf(name)),
      none: text ? `No id contains “${text}”.` : none,
    });
  }
  run();
  return card('', form({ layout: 'filter', content: search, action: 'Find', style: '', run }), results);
}
