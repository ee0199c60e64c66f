// From words or a file to a checked plan, and from there to a run.

import { call, newId } from "../api.js";
import { fill, h } from "../dom.js";
import { t } from "../language.js";
import { isOperator, mayOperate } from "../live.js";
import { forecast, remarks } from "../records.js";
import { address, badge, card, field, form, heading, input, list, notice, problem, row } from "../ui.js";

const MAX_FILE_BYTES = 1_000_000;

/** With `after`, a run's id, it starts from the next round that this run suggests. */
export function newRunPage(after) {
  const words = h("textarea", {
    rows: 5,
    maxlength: 2000,
    required: true,
    placeholder: t("Solubility of isatoic anhydride in methanol and acetone, from 25 to 60 °C in steps of 5."),
  });
  const text = h("textarea.code", { rows: 14, required: true, spellcheck: "false" });
  const file = input({ type: "file", accept: ".yaml,.yml,.json,.txt" });
  const verdict = h("div", { "aria-live": "polite" });
  // What is started is always the text that was checked.
  text.addEventListener("input", () => fill(verdict));

  async function check(notes) {
    const plan = text.value;
    fill(verdict);
    const report = await call("check_plan", { plan }, 300);
    if (plan !== text.value) return;
    fill(verdict, checked(plan, report, notes));
    verdict.scrollIntoView({ block: "nearest" });
  }

  async function draft() {
    fill(verdict, notice("busy", t("The model is drafting a plan. That can take a minute or more.")));
    const drafted = await call("draft_plan", { request: words.value }, 1200).finally(() => fill(verdict));
    if (!drafted.plan)
      return [
        notice("warn", t("The model gave no valid plan.")),
        modelNotes(drafted),
        remarks("bad", drafted.check?.errors ?? []),
      ];
    text.value = JSON.stringify(drafted.plan, null, 2);
    await check(modelNotes(drafted));
  }

  file.addEventListener("change", async () => {
    const [chosen] = file.files;
    if (!chosen) return;
    if (chosen.size > MAX_FILE_BYTES) return fill(verdict, notice("bad", t("A plan's file may have 1 MB at most.")));
    const bytes = await chosen.arrayBuffer();
    // Choosing the same file again, after it was edited, must count as a change.
    file.value = "";
    try {
      text.value = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    } catch {
      return fill(verdict, notice("bad", t("The file is not UTF-8 text. Save it as UTF-8, and choose it again.")));
    }
    check().catch((error) => fill(verdict, problem(error)));
  });

  const inWords = card(
    t("Describe it"),
    form(
      [
        field(
          t("The experiment, in English or Chinese"),
          words,
          t("The lab's model drafts a plan. Nothing starts until you have seen the check."),
        ),
      ],
      [[t("Draft a plan"), draft]],
    ),
  );
  const asPlan = card(
    t("Give a plan"),
    form(
      [field(t("Upload a YAML or JSON file"), file), field(t("Plan"), text)],
      [[t("Check the plan"), () => check()]],
    ),
  );

  async function load() {
    if (!after) return;
    const plan = (await call("results", { run_id: after }, 300)).next_round?.plan;
    after = null;
    if (!plan) return;
    text.value = JSON.stringify(plan, null, 2);
    await check();
  }

  return { node: [heading(t("New run")), h(".columns", mayOperate() && inWords, asPlan), verdict], load };
}

function modelNotes(drafted) {
  const group = (tone, title, lines) => lines.length > 0 && notice(tone, h("strong", title), list(lines));
  return [
    group("bad", t("It differs from your request"), drafted.differences),
    group("warn", t("Open questions"), drafted.questions),
    group("warn", t("Assumed"), drafted.assumptions),
    group("idle", t("The model says"), drafted.model_remarks),
  ];
}

function checked(plan, report, notes) {
  // One id for each check, so that a press whose answer was lost can be repeated.
  const start = (id, rehearse) => async () => {
    location.hash = address("run", (await call("start_run", { run_id: id, plan, rehearse }, 300)).run_id);
  };
  const actions = [
    [isOperator() ? t("Approve and start") : t("Ask for approval"), start(newId("run"), false), "primary"],
    [t("Rehearse on twins"), start(newId("rehearsal"), true)],
  ];
  return h(
    `section.card.toned.${report.valid ? "good" : "bad"}`,
    row(h("h2", t("The check")), report.valid ? badge("good", t("Passed")) : badge("bad", t("Failed"))),
    notes,
    report.valid
      ? [forecast(report), mayOperate() && form([], actions)]
      : [remarks("bad", report.errors), remarks("warn", report.warnings)],
  );
}
