// Saves changes to a stored resource, and never over someone else's.
import { confirmation } from '../lib/dialog.js';
import { h, show } from '../lib/dom.js';
import { form } from '../lib/form.js';
import { Code, onCode, Problem } from '../lib/problem.js';
import { get, update } from '../lib/rest.js';
import { finish, render } from '../lib/router.js';
import { button, notice } from '../lib/widgets.js';

/**
 * fieldsOf(resource) returns {content, read}, and factsOf(resource) its settings as labelled text.
 * risksOf(stored, values) lists the consequences to confirm first.
 */
export function editor(resource, { mask, fieldsOf, factsOf, risksOf }) {
  const node = h('div');

  function open(stored, edits, note) {
    const original = fieldsOf(stored).read();
    const { content, read } = fieldsOf({ ...stored, ...edits });

    async function run() {
      const values = read();
      const consequences = (await risksOf(stored, values)).filter(Boolean);
      if (
        consequences.length &&
        !(await confirmation({ title: 'Save this change?', consequences, action: 'Save anyway' }))
      )
        return;
      await update(stored, values, mask).catch(onCode(Code.ABORTED, () => explainConflict(values)));
      finish(`Saved ${stored.name}.`);
    }

    async function explainConflict(values) {
      const current = await get(stored.name);
      const mine = Object.entries(values).filter(
        ([name, value]) => JSON.stringify(value) !== JSON.stringify(original[name]),
      );
      function merge() {
        const merged = h(
          'div',
          { tabindex: -1 },
          notice('plain', 'This is their version with your edits. Check it, then save.'),
        );
        open(current, Object.fromEntries(mine), merged);
        merged.focus();
      }
      throw new Problem(`Someone else changed ${stored.name} after you opened it, so nothing was saved.`, {
        extra: [
          differences(factsOf(stored), factsOf(current)),
          h(
            'div',
            { class: 'actions' },
            button('Put my edits on their version', merge),
            button('Discard my edits', render),
          ),
        ],
      });
    }

    show(node, form({ content: [note, content], action: 'Save', run }));
  }

  open(resource);
  return node;
}

function differences(before, after) {
  const changed = Object.keys(after).filter((label) => before[label] !== after[label]);
  const text = (value) => (value ? `“${value}”` : 'not set');
  return h(
    'ul',
    {},
    changed.map((label) => h('li', {}, `${label} was ${text(before[label])}, and is now ${text(after[label])}.`)),
  );
}
