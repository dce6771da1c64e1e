// The few settings that matter most when the child cannot be asked for them.

import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { textOf } from "./files.js";
import { NAME, parse } from "./values.js";

/** From `[guard]`, as text in lower case. */
export function guardSetting(name, budgetConfig) {
  const variable = process.env[`OTEL_PI_GUARD_${name.toUpperCase()}`];
  if (variable) return variable.toLowerCase();
  const base = process.env.XDG_CONFIG_HOME ?? "";
  const usual = join(isAbsolute(base) ? base : join(homedir(), ".config"), NAME, "config.toml");
  const other = textOf(budgetConfig);
  const text = other && !other.trimStart().startsWith("{") ? other : textOf(usual);
  return new RegExp(`^[^#\\n]*\\b${name}["']?\\s*=\\s*["']?([\\w.]+)`, "m").exec(text)?.[1];
}

/** Under `otel-pi run --max-usd`. */
export function isInLimitedJob() {
  const folder = process.env.OTEL_PI_JOB;
  return (
    Boolean(folder) && typeof parse(textOf(join(folder ?? "", "job.json")))?.max_usd === "number"
  );
}

export const isSwitchedOn = (name, budgetConfig) =>
  ["true", "1"].includes(guardSetting(name, budgetConfig) ?? "");
