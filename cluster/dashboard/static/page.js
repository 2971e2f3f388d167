// What every page's script shares. Text only ever enters a page as text nodes.

const PATIENT_SECONDS = 30;
const SLOW_MILLISECONDS = 5000;
const LONGEST_PAUSE_MILLISECONDS = 8000;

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

/** Keep the view in the URL. A null or empty value removes its key. With "push", Back returns to the view before. */
export function remember(changes, keep = "replace") {
  const search = parameters();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") search.delete(key);
    else search.set(key, value);
  }
  history[`${keep}State`](history.state, "", search.size ? `?${search}` : location.pathname);
}

/** The answer's text. A server that hangs is given up on, since it would otherwise look like one with no news. */
async function request(address, options = {}, seconds = PATIENT_SECONDS) {
  const signal = AbortSignal.any([AbortSignal.timeout(1000 * seconds), ...(options.signal ? [options.signal] : [])]);
  try {
    const response = await fetch(address, { ...options, signal });
    return { response, text: await response.text() };
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? `The server did not answer in ${seconds} s.` : "The server cannot be reached.");
  }
}

export async function api(path, body, signal, seconds) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const { response, text } = await request(`/api/${path}`, { ...(body && post), signal }, seconds);
  if (response.ok) return JSON.parse(text);
  throw new Error(response.headers.get("Content-Type") === "application/json" ? JSON.parse(text).error : text);
}

/** Like `api`, but a new call ends the one before, which then gives nothing. So what is shown is what was asked last. */
export function latestOnly(seconds) {
  let latest;
  return async (path, body) => {
    latest?.abort();
    const own = (latest = new AbortController());
    try {
      const answer = await api(path, body, own.signal, seconds);
      return own === latest ? answer : undefined;
    } catch (error) {
      if (own === latest) throw error;
    }
  };
}

export function showTrouble(message) {
  Object.assign($("#trouble"), { textContent: message ?? "", hidden: !message });
}

const served = new Map();

/** Fetch this page again and swap in the parts that changed, sparing focus and selected text. */
export async function refreshParts() {
  const address = location.href;
  const { response, text } = await request(address);
  const fresh = new DOMParser().parseFromString(text, "text/html");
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
    await new Promise((resolve) => setTimeout(resolve, Math.max(milliseconds, Math.min(2 * took, LONGEST_PAUSE_MILLISECONDS))));
    if (document.hidden) continue;
    const start = performance.now();
    const warning = setTimeout(showTrouble, SLOW_MILLISECONDS, "This page is out of date: the server is slow to answer.");
    try {
      await update();
      showTrouble(null);
    } catch (error) {
      showTrouble(`This page is out of date, and keeps trying. ${error.message}`);
    }
    clearTimeout(warning);
    took = performance.now() - start;
  }
}
