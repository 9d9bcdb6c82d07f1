// A form that runs one action at a time, and shows what it throws beside the field at fault.
import { h, show } from './dom.js';
import { toast } from './toast.js';
import { failure } from './widgets.js';

const CONTROL = 'input, select, textarea';

export function form({ content, action, style = 'primary', others, layout, run }) {
  const problems = h('div', { class: 'problems', tabindex: -1 });
  const element = h(
    'form',
    { class: layout, novalidate: true, onsubmit, oninput: ({ target }) => mark(target.closest('.field'), '') },
    content,
    problems,
    h('div', { class: 'actions' }, h('button', { class: style }, action), others),
  );

  // The button is not disabled meanwhile, because it would lose the focus.
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = 'true';
    show(problems);
    for (const field of element.querySelectorAll('.field')) mark(field, '');
    try {
      await run();
    } catch (error) {
      report(error);
    }
    element.ariaBusy = null;
  }

  function report(error) {
    if (!element.isConnected) return toast(`Failed: ${error.message}`);
    const shown = [...element.querySelectorAll('.field:not([hidden])')];
    const placed = (error.violations ?? []).map(({ field, description }) => [
      shown.find(({ dataset }) => dataset.field === field),
      description,
    ]);
    if (!placed.length || placed.some(([field]) => !field)) return show(problems, failure(error)).focus();
    for (const [field, description] of placed) {
      field.closest('details')?.setAttribute('open', '');
      mark(field, description);
    }
    placed[0][0].querySelector(CONTROL).focus();
  }

  return element;
}

function mark(field, description) {
  // The server's descriptions, such as "is required", continue the field's name.
  const subject = /^(is|must|cannot) /.test(description) ? 'This ' : '';
  field.querySelector('.error').textContent = subject + description;
  field.querySelector(CONTROL).ariaInvalid = description ? 'true' : null;
}
