// All that a stranger sees.

import { signIn } from "../api.js";
import { h } from "../dom.js";
import { t } from "../language.js";
import { field, form, input, muted, notice, row } from "../ui.js";

export function signInPage(onSignedIn, preferences) {
  const token = input({ type: "password", required: true, autocomplete: "current-password", spellcheck: "false" });

  async function enter() {
    if (!/^[!-~]+$/.test(token.value.trim())) return notice("bad", t("That is not a token. One starts with hwmcp_."));
    await signIn(token.value.trim());
    onSignedIn();
  }

  return h(
    "main.door.sign-in",
    h(
      ".card",
      h("img", { src: "console/icon.svg", alt: "" }),
      h("h1", "Hardware MCP"),
      muted(t("Sign in to see the lab, and to approve or stop its work.")),
      form(
        [field(t("Token"), token, t("An operator makes one with hwmcp token create."))],
        [[t("Sign in"), enter, "primary"]],
        {
          enterActs: true,
        },
      ),
    ),
    row(preferences),
  );
}
