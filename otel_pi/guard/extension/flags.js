// The flags. Pi refuses to start if two extensions register one flag, and pi-spend-guard has ours.
// So they are read from the command line, and registered only where Pi would otherwise reject them.

import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { namesIn, textOf } from "./files.js";
import { parse, shared } from "./values.js";

/** @type {Record<string, { type: any, description: string }>} */
const FLAGS = {
  "no-budget": { type: "boolean", description: "Enforce no budget; write --no-budget=1" },
  "budget-config": { type: "string", description: "Take the budget from this TOML or JSON file" },
  "no-rates": { type: "boolean", description: "Judge requests without the public price list" },
};
const RIVAL = /spend-guard/;

const fromHome = (path) => resolve(path.replace(/^~(?=\/)/, homedir()));

/** What follows each use of a flag, as Pi parses it. */
function valuesOf(...spellings) {
  const words = process.argv.slice(2);
  const end = words.includes("--") ? words.indexOf("--") : words.length;
  return words.slice(0, end).flatMap((word, place) => {
    const [name, ...value] = word.split("=");
    if (!spellings.includes(name)) return [];
    return value.length ? [value.join("=")] : [words[place + 1] ?? ""];
  });
}

const isGiven = (flag) => valuesOf(`--${flag}`).length > 0;

/** What the flags say, or else what the Pi that started this one was told. */
export function optionsOf(inherited = {}) {
  const config = valuesOf("--budget-config").at(-1);
  return {
    enforce: !isGiven("no-budget") && inherited.enforce !== false,
    config: config ? fromHome(config) : inherited.config,
    publicRates: !isGiven("no-rates") && inherited.publicRates !== false,
  };
}

/** The paths and package names of the extensions that this Pi loads, as far as files tell. */
function otherExtensions() {
  const given = valuesOf("-e", "--extension");
  if (valuesOf("-ne", "--no-extensions").length) return given;
  const folders = [fromHome(process.env.PI_CODING_AGENT_DIR ?? "~/.pi/agent"), resolve(".pi")];
  const configured = folders.flatMap((folder) => {
    const { packages, extensions } = parse(textOf(join(folder, "settings.json"))) ?? {};
    const listed = [packages, extensions].flat().map((item) => item?.source ?? item);
    const loose = namesIn(join(folder, "extensions")).map((name) => join("extensions", name));
    return [...listed, ...loose].filter(Boolean).map((path) => resolve(folder, String(path)));
  });
  return [...given, ...configured];
}

function registers(path, flag) {
  const manifest = parse(textOf(join(path, "package.json")));
  const entries = ["", "index.ts", "index.js", manifest?.pi?.extensions ?? []].flat();
  const call = new RegExp(`registerFlag\\(\\s*["'\`]${flag}["'\`]`);
  const texts = entries.map((entry) => textOf(join(path, String(entry))));
  // A package from npm or git is known by its name.
  if (!texts.some(Boolean)) return RIVAL.test(path);
  return texts.some((text) => call.test(text));
}

/** @param {Pi} pi */
export function registerFlags(pi) {
  const needed = Object.keys(FLAGS).filter((f) => isGiven(f) || valuesOf("-h", "--help").length);
  shared.flagOwner ??= import.meta.url;
  if (!needed.length || shared.flagOwner !== import.meta.url) return;
  const others = otherExtensions();
  for (const flag of needed) {
    if (!others.some((path) => registers(path, flag))) pi.registerFlag(flag, FLAGS[flag]);
  }
}
