// Keeps the open page current with one short request a second.
// No request is held open: a browser has six connections to a host for all its tabs, and a stop must find one free.

import { call, Refusal, Unreachable } from "./api.js";

const EVERY_MS = 1000;
const HIDDEN_EVERY_MS = 15_000;
export const STALE_AFTER_MS = 5000;

/** `now` is the last overview, and `heardAt` when it came. */
export const lab = { now: null, heardAt: 0, failing: false };
export const isOperator = () => lab.now.role === "operator";
export const mayOperate = () => lab.now.role !== "viewer";
/** The daemon's time, which may differ from this computer's. */
export const labTime = () => Date.parse(lab.now.now) + Date.now() - lab.heardAt;

let watched = null;
let timer;
let round = 0;

/**
 * `page.overview()` gives the parameters to ask with. `page.show(overview)` is called with every answer,
 * and `page.load()` when something has happened, or after `page.every` milliseconds.
 */
export function watch(page, onAnswer, onProblem) {
  watched = page && { page, onAnswer, onProblem, seen: null, loading: false, loadedAt: 0, turn: 0 };
  refresh();
}

/** Ask now, and have the page load again. */
export function refresh() {
  if (watched) watched.turn += 1;
  return ask();
}

export async function overview(params = { limit: 0 }) {
  const answer = await call("overview", params, 15);
  Object.assign(lab, { now: answer, heardAt: Date.now(), failing: false });
  return answer;
}

async function ask() {
  clearTimeout(timer);
  const [mine, current] = [++round, watched];
  if (!current) return;
  try {
    const answer = await overview(current.page.overview?.()).catch((error) => {
      if (!(error instanceof Refusal) || mine !== round) throw error;
      // The lab is there, but not what this page is about.
      current.onProblem(error);
      return overview().then(() => null);
    });
    if (mine !== round) return;
    if (answer) current.page.show?.(answer);
    if (answer && !document.hidden) load(current, `${answer.cursor} ${answer.waiting} ${current.turn}`);
  } catch (error) {
    if (mine !== round) return;
    lab.failing = true;
    if (error instanceof TypeError) reportError(error);
  }
  current.onAnswer();
  timer = setTimeout(ask, document.hidden ? HIDDEN_EVERY_MS : EVERY_MS);
}

async function load(current, news) {
  const due = Date.now() - current.loadedAt >= (current.page.every ?? 30_000) - EVERY_MS / 2;
  if (current.loading || (current.seen === news && !due)) return;
  current.loading = true;
  try {
    await current.page.load?.();
    Object.assign(current, { seen: news, loadedAt: Date.now() });
    if (current === watched) current.onProblem(null);
  } catch (error) {
    if (!(error instanceof Unreachable)) Object.assign(current, { seen: news, loadedAt: Date.now() });
    if (current === watched) current.onProblem(error);
  }
  current.loading = false;
}

document.addEventListener("visibilitychange", () => document.hidden || ask());
