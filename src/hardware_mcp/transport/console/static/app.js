// The frame around every page, and which page an address means.

import { hasSession, signOut } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { timeOfDay } from "./format.js";
import { language, locale, switchLanguage, t } from "./language.js";
import { lab, overview, STALE_AFTER_MS, watch } from "./live.js";
import { auditPage } from "./pages/audit.js";
import { devicePage } from "./pages/device.js";
import { inboxPage } from "./pages/inbox.js";
import { inventoryPage } from "./pages/inventory.js";
import { labPage } from "./pages/lab.js";
import { labwarePage } from "./pages/labware.js";
import { samplePage } from "./pages/samples.js";
import { newRunPage } from "./pages/new-run.js";
import { resultsPage } from "./pages/results.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { signInPage } from "./pages/sign-in.js";
import { dropLiftedStop, stopButton, stopReport } from "./stop.js";
import { button, icon, notice, problem } from "./ui.js";

// A page, and the section that it belongs to.
const PAGES = new Map([
  ["", [labPage, ""]],
  ["device", [devicePage, ""]],
  ["inbox", [inboxPage, "inbox"]],
  ["runs", [runsPage, "runs"]],
  ["new-run", [newRunPage, "runs"]],
  ["run", [runPage, "runs"]],
  ["results", [resultsPage, "runs"]],
  ["inventory", [inventoryPage, "inventory"]],
  ["labware", [labwarePage, "inventory"]],
  ["sample", [samplePage, "inventory"]],
  ["audit", [auditPage, "audit"]],
]);
const sections = () => [
  ["", t("Lab"), "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z"],
  ["inbox", t("Inbox"), "M3 13l3-8h12l3 8v6H3zM3 13h5l1.500 3h5l1.500-3h5"],
  ["runs", t("Runs"), "M4 6h9M8 12h12M6 18h8"],
  ["inventory", t("Inventory"), "M4 7.500L12 3l8 4.500v9L12 21l-8-4.500zM4 7.500l8 4.500 8-4.500M12 12v9"],
  ["audit", t("Audit trail"), "M6 3h9l4 4v14H6zM9.500 11h6M9.500 15.500h6"],
];

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let frame = null;

function applyTheme() {
  root.dataset.theme = localStorage.getItem("hwmcp-theme") ?? (prefersDark.matches ? "dark" : "light");
}

function preferences() {
  const wording = () => (root.dataset.theme === "dark" ? t("Light") : t("Dark"));
  const theme = button(wording(), () => {
    localStorage.setItem("hwmcp-theme", root.dataset.theme === "dark" ? "light" : "dark");
    applyTheme();
    fill(theme, wording());
  });
  const other = language === "zh" ? h("span", { lang: "en" }, "English") : h("span", { lang: "zh-CN" }, "中文");
  return [button(other, () => start(switchLanguage())), theme];
}

async function start() {
  root.lang = locale();
  frame = null;
  watch(null);
  if (!hasSession()) return showSignIn();
  try {
    if (!lab.now) await overview();
  } catch (error) {
    if (!hasSession()) return;
    fill(document.body, h("main.door", h("h1", "Hardware MCP"), problem(error)));
    return setTimeout(start, 2000);
  }
  showFrame();
  route();
}

function showSignIn() {
  document.title = "Hardware MCP";
  root.classList.remove("stale");
  lab.now = null;
  fill(stopReport);
  fill(document.body, signInPage(start, preferences()));
  document.querySelector("input").focus();
}

function showFrame() {
  const roles = { operator: t("Operator"), agent: t("Agent"), viewer: t("Viewer") };
  const [waiting, pulse, alerts, trouble, content] = ["span.count", "span.pulse", "div", "div", ".page"].map((x) =>
    h(x),
  );
  const links = sections().map(([name, text, drawing]) =>
    h("a", { href: `#/${name}` }, icon(drawing), h("span", text), name === "inbox" && waiting),
  );
  alerts.setAttribute("role", "alert");
  frame = { waiting, pulse, alerts, trouble, content, links, title: "", agent: lab.now.agent };
  fill(
    document.body,
    h(
      ".frame",
      h("header", h(".bar", h("strong.lab-name", lab.now.lab), pulse, stopButton()), alerts),
      h(
        "nav",
        { "aria-label": t("Sections") },
        h(".brand", h("img", { src: "console/icon.svg", alt: "" }), "Hardware MCP"),
        links,
      ),
      h("main", stopReport, trouble, content, h(".toasts", { role: "status" })),
      h(
        "footer",
        h("p", h("strong", lab.now.agent), h("span", roles[lab.now.role])),
        h(
          ".row",
          preferences(),
          button(t("Sign out"), () => signOut().catch(() => {})),
        ),
      ),
    ),
  );
}

function addressed() {
  try {
    return location.hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [""];
  }
}

function route() {
  const [name, subject] = addressed();
  const [open, section] = PAGES.get(name) ?? PAGES.get("");
  const page = open(subject);
  for (const link of frame.links) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  const loading = page.load && h("p.loading.muted", t("Loading…"));
  fill(frame.content, page.node, loading);
  frame.title = frame.content.querySelector("h1").textContent;
  const { trouble } = frame;
  const showProblem = (error) => {
    loading?.remove();
    redraw(trouble, error?.message ?? null, () => error && problem(error));
  };
  redraw(trouble, null, () => null);
  watch(page, showStanding, showProblem);
  showStanding();
}

function showStanding() {
  if (!frame) return;
  // Somebody else has signed in, in another tab.
  if (lab.now.agent !== frame.agent) return start();
  dropLiftedStop();
  const { waiting } = lab.now;
  const stale = lab.failing || (!document.hidden && Date.now() - lab.heardAt > STALE_AFTER_MS);
  root.classList.toggle("stale", stale);
  document.title = `${waiting ? `(${waiting}) ` : ""}${frame.title} · ${lab.now.lab}`;
  redraw(frame.waiting, waiting, () => waiting || null);
  redraw(frame.pulse, stale, () => (stale ? t("Not connected") : t("Live")));
  redraw(frame.alerts, stale, () => {
    const time = timeOfDay(lab.heardAt);
    return (
      stale && notice("warn", t("The connection is lost. These values are stale: they are from {time}.", { time }))
    );
  });
}

addEventListener("hashchange", () => {
  if (!frame) return;
  route();
  scrollTo(0, 0);
  frame.content.querySelector("h1").focus({ preventScroll: true });
});
addEventListener("signedout", () => document.querySelector(".sign-in") || start());
prefersDark.addEventListener("change", applyTheme);
// A request that hangs must not keep old values looking live.
setInterval(showStanding, 1000);
applyTheme();
start();
