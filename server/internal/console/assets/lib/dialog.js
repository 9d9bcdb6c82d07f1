// A modal form. It stays open, showing the error, until its action succeeds or is cancelled.
import { h } from './dom.js';
import { form } from './form.js';
import { button } from './widgets.js';

/** Resolves to whether the action was taken. */
export function dialog({ title, content, action, style, run = () => {} }) {
  const cancel = button('Cancel', () => element.close());
  const element = h(
    'dialog',
    { 'aria-label': title },
    h('h2', {}, title),
    form({
      content,
      action,
      style,
      others: cancel,
      async run() {
        await run();
        element.close('taken');
      },
    }),
  );
  document.body.append(element);
  element.showModal();
  // A stray Enter, on opening or in a field, must not confirm a dangerous step.
  (element.querySelector('input') ?? cancel).focus();
  element.addEventListener('keydown', (event) => {
    if (style === 'danger' && event.key === 'Enter' && event.target.matches('input')) event.preventDefault();
  });
  return new Promise((resolve) => {
    element.addEventListener('close', () => {
      element.remove();
      resolve(element.returnValue === 'taken');
    });
  });
}

/** Asks before a step that could let a request run twice, or that cannot be undone. */
export const confirmation = ({ consequences, ...rest }) =>
  dialog({ content: consequences.map((text) => text && h('p', {}, text)), style: 'danger', ...rest });
