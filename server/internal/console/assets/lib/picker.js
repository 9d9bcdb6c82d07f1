// A field that names a resource. It suggests ids as you type, since there may be thousands.
import { h, show } from './dom.js';
import { textField } from './fields.js';
import { ID_RULE, idOf, isId } from './names.js';
import { invalid } from './problem.js';
import { all } from './rest.js';

const SUGGESTED = 20;

export function picker(name, label, collection, { optional, ...options } = {}) {
  const field = textField(name, label, options);
  const suggestions = h('datalist', { id: `${field.control.id}-list` });
  field.control.setAttribute('list', suggestions.id);
  field.node.append(suggestions);

  let ids;
  async function suggest() {
    // An id can be typed without suggestions, and submitting reports what is wrong.
    ids ??= all(collection).then(
      (found) => [...found.keys()].map(idOf),
      () => [],
    );
    const matches = (await ids).filter(contains(field.text)).slice(0, SUGGESTED);
    show(
      suggestions,
      matches.map((value) => h('option', { value })),
    );
  }
  field.control.addEventListener('focus', suggest);
  field.control.addEventListener('input', suggest);

  /** The full name, whether that or the bare id was typed. */
  field.resource = () => {
    const id = field.text.replace(`${collection}/`, '');
    if (!id && optional) return '';
    if (!isId(id)) throw invalid(name, id ? `This is not an id. ${ID_RULE}` : 'This is required.');
    return `${collection}/${id}`;
  };
  return field;
}

export const contains = (wanted) => (text) => text.toLowerCase().includes(wanted.toLowerCase());
