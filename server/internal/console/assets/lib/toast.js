// A brief message that outlives the page it came from.

const SHOWN_MS = 6000;
const region = document.getElementById('toast');
let timer;

export function toast(message) {
  region.textContent = message;
  clearTimeout(timer);
  timer = setTimeout(() => region.replaceChildren(), SHOWN_MS);
}
