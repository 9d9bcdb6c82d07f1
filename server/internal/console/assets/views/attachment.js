// Attaching a policy to an API or a group, and detaching it.
import { confirmation } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { form } from '../lib/form.js';
import { idOf } from '../lib/names.js';
import { picker } from '../lib/picker.js';
import { Code, invalid, onCode } from '../lib/problem.js';
import { post } from '../lib/rest.js';
import { finish } from '../lib/router.js';
import { button, card, link } from '../lib/widgets.js';

export const RUNS_AGAIN =
  'If the two policies identify requests differently, a retry of an earlier request runs again.';

/** afterDetach says what detaching leads to. inherited names the policy that attaching would override. */
export const attachment = (target, { afterDetach, inherited }) =>
  card('Attached policy', target.policy ? detacher(target, afterDetach) : attacher(target, inherited));

function attacher({ name: target }, inherited) {
  const field = picker('name', 'Policy', 'policies', {
    hint: inherited && `It takes the place of the group’s policy. ${RUNS_AGAIN}`,
  });
  async function run() {
    const policy = field.resource();
    await post(`${policy}:attach`, { target }).catch(
      onCode(Code.NOT_FOUND, (error) => {
        throw invalid(field.name, error.message);
      }),
    );
    finish(`Attached ${policy} to ${target}.`);
  }
  return form({ content: field, action: 'Attach', run });
}

function detacher({ name: target, policy }, afterDetach) {
  const detach = () =>
    confirmation({
      title: `Detach ${idOf(policy)} from ${idOf(target)}?`,
      consequences: [afterDetach],
      action: 'Detach',
      async run() {
        await post(`${policy}:detach`, { target });
        finish(`Detached ${policy} from ${target}.`);
      },
    });
  return h('div', { class: 'spread' }, link(policy), button('Detach…', detach, 'caution'));
}
