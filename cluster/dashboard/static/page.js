// What every page's script shares. Text only ever enters a page as text nodes.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

export function formatNumber(value, digits = 4) {
  if (Number.isInteger(value) || Math.abs(value) >= 10 ** digits) return Math.round(value).toLocaleString("en");
  return String(Number(value.toPrecision(digits)));
}

export const parameters = () => new URLSearchParams(location.search);

/** Keep the view in the URL. A null or empty value removes its key. */
export function remember(changes) {
  const search = parameters();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") search.delete(key);
    else search.set(key, value);
  }
  history.replaceState(null, "", search.size ? `?${search}` : location.pathname);
}

export async function api(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, body ? post : {});
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

export function showTrouble(message) {
  Object.assign($("#trouble"), { textContent: message ?? "", hidden: !message });
}

const served = new Map();

/** Fetch this page again and swap in the parts that changed, sparing focus and selected text. */
export async function refreshParts() {
  const address = location.href;
  const response = await fetch(address);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(fresh.querySelector(".empty p")?.textContent ?? response.statusText);
  if (address !== location.href) return;
  const focused = document.activeElement.id;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    const selected = !getSelection().isCollapsed && shown?.contains(getSelection().anchorNode);
    if (!shown || selected || (served.get(part.id) ?? shown.innerHTML) === part.innerHTML) continue;
    served.set(part.id, part.innerHTML);
    shown.replaceChildren(...part.childNodes);
  }
  if (focused && document.activeElement === document.body) {
    document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

/** Call `update` for ever, pausing for longer when it is slow, and not at all while the tab is hidden. */
export async function keepUpdating(update, milliseconds) {
  let took = 0;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(milliseconds, 4 * took)));
    if (document.hidden) continue;
    const start = performance.now();
    try {
      await update();
      showTrouble(null);
    } catch (error) {
      showTrouble(`This page is out of date, and keeps trying. ${error.message}`);
    }
    took = Math.min(performance.now() - start, 15000);
  }
}
