// English is the text in the code, and zh.js has the Chinese for each.

import { ZH } from "./zh.js";

export let language = localStorage.getItem("hwmcp-language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");

export function switchLanguage() {
  language = language === "zh" ? "en" : "zh";
  localStorage.setItem("hwmcp-language", language);
}

export const locale = () => (language === "zh" ? "zh-CN" : "en-GB");

export function t(text, values = {}) {
  const wording = language === "zh" && Object.hasOwn(ZH, text) ? ZH[text] : text;
  return wording.replace(/\{(\w+)\}/g, (_, name) => values[name]);
}
