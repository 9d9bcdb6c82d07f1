// Calls the REST API. Addresses are relative, so the console works under a proxy's path prefix.
import { withQuery } from './names.js';
import { Problem, problemOf } from './problem.js';
import { askForToken, currentToken } from './token.js';

const TIMEOUT_MS = 30_000;
const LARGEST_PAGE = 1000;

async function send(method, url, body) {
  for (;;) {
    const token = currentToken();
    const response = await fetch(url, {
      method,
      body: JSON.stringify(body),
      headers: {
        ...(token && { Authorization: `Bearer ${token}` }),
        ...(body && { 'Content-Type': 'application/json' }),
      },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch(() => {
      const doubt = method === 'GET' || url.endsWith(':explain') ? '' : ' The change may or may not have been made.';
      throw new Problem(`The server did not answer.${doubt}`);
    });
    if (response.ok) return response;
    const problem = await problemOf(response);
    const needsToken = response.status === 401 || (response.status === 403 && token);
    if (!needsToken) throw problem;
    // Another call may have obtained a new token meanwhile.
    if (token === currentToken()) await askForToken(token && problem.message);
  }
}

const call = async (method, path, query, body) => (await send(method, withQuery(`v1/${path}`, query), body)).json();

export const get = (path, query) => call('GET', path, query);
export const post = (path, body, query) => call('POST', path, query, body);
export const remove = ({ name, etag }) => call('DELETE', name, { etag });
export const update = ({ name, etag }, values, updateMask) => call('PATCH', name, { updateMask }, { ...values, etag });
export const metricsText = async () => (await send('GET', 'metrics')).text();

/** Reads one page of a collection such as "apis" or "apis/orders/records". */
export async function page(collection, query) {
  const answer = await get(collection, { pageSize: LARGEST_PAGE, ...query });
  return { items: answer[collection.split('/').at(-1)] ?? [], next: answer.nextPageToken };
}

/** Reads a whole collection, as a map by name. */
export async function all(collection) {
  const found = new Map();
  let pageToken;
  do {
    const { items, next } = await page(collection, { pageToken });
    for (const item of items) found.set(item.name, item);
    pageToken = next;
  } while (pageToken);
  return found;
}
