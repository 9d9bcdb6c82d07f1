// What this replica is answering, live.
import { chart } from '../lib/chart.js';
import { h, show } from '../lib/dom.js';
import { KINDS, readMetrics, sum } from '../lib/metrics.js';
import { address, isId } from '../lib/names.js';
import { Code } from '../lib/problem.js';
import { badge, button, card, empty, failure, heading, link, muted, table } from '../lib/widgets.js';
import { bytesText, count } from '../lib/words.js';

const EVERY_MS = 2000;
const APIS_SHOWN = 10;

export async function overviewView({ signal }) {
  const live = chart();
  const health = h('span', { class: 'health' });
  const trouble = h('div');
  const totals = h('ul', { class: 'totals', 'aria-label': 'Totals since this replica started' });
  const apis = h('div');
  const pause = button('Pause', () => setPaused(!paused));
  let paused = false;

  function setPaused(value) {
    paused = value;
    pause.textContent = paused ? 'Resume' : 'Pause';
  }

  function draw(metrics) {
    live.add(metrics);
    show(trouble);
    show(health, metrics.ready ? badge('good', 'Ready') : badge('bad', 'Not ready'), storeUse(metrics));
    show(
      totals,
      Object.entries(KINDS).map(([kind, label]) =>
        h('li', { class: kind }, h('span', {}, label), ' ', h('strong', {}, count(metrics.totals[kind]))),
      ),
    );
    // Redrawing would take the focus from a link.
    if (!apis.contains(document.activeElement)) show(apis, busiest(metrics.byApi));
  }

  function fail(error) {
    show(health, badge('bad', 'No answer'));
    if (!trouble.hasChildNodes()) show(trouble, failure(error));
    // Polling on would reopen the dialog that was just cancelled.
    if (error.code === Code.UNAUTHENTICATED) setPaused(true);
  }

  async function poll() {
    if (signal.aborted) return;
    if (!paused) await readMetrics().then(draw, fail);
    setTimeout(poll, EVERY_MS);
  }

  draw(await readMetrics());
  setTimeout(poll, EVERY_MS);
  return [
    heading('Overview', 'The checks that this replica has answered since it started.', health, pause),
    trouble,
    card('Outcomes', totals, live),
    card('Busiest APIs', apis),
  ];
}

const storeUse = ({ usedBytes, quotaBytes }) =>
  quotaBytes > 0 && muted(`Store: ${bytesText(usedBytes)} of ${bytesText(quotaBytes)}`);

function busiest(byApi) {
  // The other labels stand for APIs that do not exist, and for those past the limit on labels.
  const rows = [...byApi].filter(([id]) => isId(id)).map(([id, counts]) => ({ id, checks: sum(counts), ...counts }));
  if (!rows.length) return empty('No API has been checked yet.');
  rows.sort((a, b) => b.checks - a.checks);
  return table(
    'Busiest APIs',
    {
      API: ({ id }) => link(`apis/${id}`),
      Checks: ({ checks }) => count(checks),
      'Duplicates stopped': ({ duplicate, replayed }) => count(duplicate + replayed),
      [KINDS.shadow]: ({ shadow }) => count(shadow),
      [KINDS.unknown]: ({ id, unknown }) =>
        unknown ? h('a', { href: address('records', { api: id }) }, count(unknown)) : '0',
    },
    rows.slice(0, APIS_SHOWN),
  );
}
