// The HTTP API. Addresses are relative, so that a proxy may serve the lab under a path.

import { t } from "./language.js";

const KEY = `hwmcp-session ${location.pathname}`;

/** The daemon said no, so nothing was done. */
export class Refusal extends Error {
  constructor(answer) {
    super(answer.error.message);
    this.code = answer.error.code;
    this.hint = answer.error.hint;
    this.record = answer.action_id ? answer : null;
  }
}

/** No answer came, so nobody knows whether it was done. */
export class Unreachable extends Error {
  constructor() {
    super(t("The lab did not answer."));
    this.hint = t("If you asked for a change, it may have been made all the same.");
  }
}

async function post(path, body, headers, seconds) {
  let response, answer;
  try {
    response = await fetch(path, { method: "POST", body, headers, signal: AbortSignal.timeout(seconds * 1000) });
    answer = await response.json();
  } catch {
    throw new Unreachable();
  }
  if (response.status === 401 && headers["X-HWMCP-Session"]) forget(headers["X-HWMCP-Session"]);
  if (!response.ok) throw answer?.error?.message ? new Refusal(answer) : new Unreachable();
  return answer;
}

const keyed = () => ({ "X-HWMCP-Session": localStorage.getItem(KEY) ?? "none" });

function forget(key) {
  // Another tab may have signed in since.
  if (localStorage.getItem(KEY) === key) localStorage.removeItem(KEY);
  if (!hasSession()) dispatchEvent(new Event("signedout"));
}

export const hasSession = () => localStorage.getItem(KEY) !== null;

export const call = (operation, params = {}, seconds = 60) =>
  post(`api/${operation}`, JSON.stringify(params), { ...keyed(), "Content-Type": "application/json" }, seconds);

export const upload = (file) => post(`artifacts?name=${encodeURIComponent(file.name)}`, file, keyed(), 3600);

export const artifactAddress = (id) => `artifacts/${encodeURIComponent(id)}`;

/** Every page's entries of the lists that `keys` name, in one answer. */
export async function allPages(operation, params, keys) {
  const whole = await call(operation, params);
  for (let page = whole.next_page; page;) {
    const more = await call(operation, { ...params, page });
    for (const key of keys) whole[key].push(...more[key]);
    page = more.next_page;
  }
  return whole;
}

export async function signIn(token) {
  localStorage.setItem(KEY, (await post("sign-in", "", { Authorization: `Bearer ${token}` }, 30)).key);
}

export async function signOut() {
  try {
    await post("sign-out", "", {}, 5);
  } finally {
    forget(localStorage.getItem(KEY));
  }
}

export function newId(start) {
  const digits = [...crypto.getRandomValues(new Uint8Array(6))].map((n) => n.toString(16).padStart(2, "0"));
  return `${start}-${digits.join("")}`;
}
