// Resource names, such as apis/orders, and the console's addresses for them.

export const ID = '[A-Za-z0-9][A-Za-z0-9._-]{0,62}';

export const ID_RULE = 'Up to 63 letters, digits, “-”, “_” or “.”, starting with a letter or digit.';

export const isId = (text) => new RegExp(`^${ID}$`).test(text);

export const idOf = (name = '') => name.split('/')[1] ?? '';

/** A path with its query. Empty parameters are left out, and a list repeats its parameter. */
export function withQuery(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const query = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return query ? `${path}?${query}` : path;
}

export const address = (path, parameters) => `#/${withQuery(path, parameters)}`;
