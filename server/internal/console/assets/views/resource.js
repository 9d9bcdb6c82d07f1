// Creating and deleting policies, APIs and groups.
import { confirmation } from '../lib/dialog.js';
import { textField } from '../lib/fields.js';
import { form } from '../lib/form.js';
import { address, ID_RULE, idOf } from '../lib/names.js';
import { Code, invalid, onCode, Problem } from '../lib/problem.js';
import { post, remove } from '../lib/rest.js';
import { finish, render } from '../lib/router.js';
import { button, card, heading, linkButton } from '../lib/widgets.js';

/** fieldsAround takes the id's field, and returns {content, read}. */
export function creation({ title, collection, idParameter, fieldsAround }) {
  const id = textField(idParameter, 'Id', { hint: ID_RULE });
  const { content, read } = fieldsAround(id);
  async function run() {
    const query = { [idParameter]: id.matching(/./, 'This is required.') };
    const created = await post(collection, read(), query).catch(
      onCode(Code.ALREADY_EXISTS, (error) => {
        throw invalid(idParameter, error.message);
      }),
    );
    finish(`Created ${created.name}.`, created.name);
  }
  return [
    heading(title),
    card('', form({ content, action: 'Create', others: linkButton('Cancel', address(collection)), run })),
  ];
}

/** A catch handler for a stale etag, where all there is to do is look again. */
export const onConflict = (what, refresh = render) =>
  onCode(Code.ABORTED, () => {
    function reload({ target }) {
      target.closest('dialog')?.close();
      refresh();
    }
    throw new Problem(`This ${what} changed after you opened it, so nothing was done.`, {
      extra: button('Show the current version', reload),
    });
  });

export const deleteButton = (what, resource, consequence) =>
  button(
    'Delete…',
    () =>
      confirmation({
        title: `Delete the ${what} ${idOf(resource.name)}?`,
        consequences: [consequence],
        action: `Delete ${what}`,
        async run() {
          await remove(resource).catch(onConflict(what));
          finish(`Deleted ${resource.name}.`, resource.name.split('/')[0]);
        },
      }),
    'caution',
  );
