// Shows the view that the address names.
import { h, show } from './dom.js';
import { address } from './names.js';
import { toast } from './toast.js';
import { failure, heading } from './widgets.js';

const main = document.querySelector('main');
const missing = { view: () => [heading('No such page'), h('p', {}, 'Choose a section above.')] };

let routes = [];
let leaving = new AbortController();

/** A view takes {name, query, signal} and returns its content. The signal aborts when it is left. */
export function route(table) {
  routes = table;
  addEventListener('hashchange', () => {
    for (const open of document.querySelectorAll('dialog')) open.close();
    render();
  });
  render();
}

export async function render() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)(.*)$/);
  const { view, section } = routes.find(({ path }) => new RegExp(`^${path}$`).test(name)) ?? missing;
  for (const link of document.querySelectorAll('header nav a')) {
    link.ariaCurrent = link.hash === `#/${section}` ? 'page' : null;
  }
  show(main, h('p', { class: 'loading' }, 'Loading…'));
  let content;
  try {
    content = await view({ name, query: new URLSearchParams(search), signal });
  } catch (error) {
    content = [heading('This page could not be loaded'), failure(error, render)];
  }
  if (signal.aborted) return;
  const title = show(main, content).querySelector('h1');
  document.title = `${title.textContent} · Onceward`;
  scrollTo(0, 0);
  title.focus({ preventScroll: true });
}

/** Reports a change, and shows the page at path, or this one afresh. */
export function finish(message, path) {
  toast(message);
  if (path === undefined || location.hash === address(path)) render();
  else location.hash = address(path);
}

/** Puts a list's filter in the address, so that it can be shared, without showing the page afresh. */
export const remember = (path, parameters) => history.replaceState(null, '', address(path, parameters));
