// Builds elements. A string is only ever appended as text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.replace(/^on/, ''), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  return show(element, children);
}

/** Replaces an element's children. Lists are flattened, fields unwrapped, and falsy values left out. */
export function show(element, ...children) {
  const present = children.flat(Infinity).filter(Boolean);
  element.replaceChildren(...present.map((child) => child.node ?? child));
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
