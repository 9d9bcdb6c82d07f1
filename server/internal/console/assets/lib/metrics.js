// Reads one replica's counters from /metrics.
import { metricsText } from './rest.js';

/** The kinds of outcome, in the order they are stacked. */
export const KINDS = {
  proceeded: 'Proceeded',
  passed: 'Passed unchecked',
  replayed: 'Replayed',
  duplicate: 'Duplicate refused',
  unknown: 'Refused as unknown',
  shadow: 'Caught in shadow',
  invalid: 'Bad request',
  failed: 'Check failed',
};

const KIND_OF_OUTCOME = {
  proceed: 'proceeded',
  pass: 'passed',
  replay: 'replayed',
  duplicate_request: 'duplicate',
  in_progress: 'duplicate',
  response_not_retained: 'duplicate',
  outcome_unknown: 'unknown',
  key_unresolved: 'invalid',
  key_reused: 'invalid',
  request_invalid: 'invalid',
  request_too_large: 'invalid',
  claim_lost: 'invalid',
};

function kindOf({ outcome, shadow }) {
  const kind = KIND_OF_OUTCOME[outcome] ?? 'failed';
  // In shadow mode nothing is refused or replayed.
  return shadow === 'true' && !['proceeded', 'passed', 'failed'].includes(kind) ? 'shadow' : kind;
}

/** A count for each kind. */
export const tally = (valueOf = () => 0) => Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, valueOf(kind)]));

export const sum = (counts) => Object.values(counts).reduce((a, b) => a + b);

export async function readMetrics() {
  const text = await metricsText();
  const gauge = (name) => Number(text.match(new RegExp(`^${name} (.+)$`, 'm'))?.[1] ?? 0);
  const totals = tally();
  const byApi = new Map();
  // These labels hold ids and fixed words, so none has an escape.
  for (const [, labelText, value] of text.matchAll(/^onceward_checks_total\{(.*)\} (.+)$/gm)) {
    const labels = Object.fromEntries([...labelText.matchAll(/(\w+)="([^"]*)"/g)].map((match) => match.slice(1)));
    if (!byApi.has(labels.api)) byApi.set(labels.api, tally());
    for (const counts of [totals, byApi.get(labels.api)]) counts[kindOf(labels)] += Number(value);
  }
  return {
    totals,
    byApi,
    started: gauge('process_start_time_seconds'),
    ready: gauge('onceward_ready') === 1,
    usedBytes: gauge('onceward_store_used_bytes'),
    quotaBytes: gauge('onceward_store_quota_bytes'),
  };
}
