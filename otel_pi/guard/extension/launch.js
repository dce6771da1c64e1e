// How to start `otel-pi guard`.

import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { NAME } from "./values.js";

// `otel-pi extension install` fills this in.
const COMMAND = [];

function onPath(name) {
  // A relative folder would let a project supply the program.
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const file = process.platform === "win32" ? `${name}.exe` : name;
  return folders.map((folder) => join(folder, file)).find(existsSync);
}

/** `words` is the command, which `installs` otel-pi first if need be. Else there is a `failure`. */
export function launch() {
  if (COMMAND.length) return { words: COMMAND };
  const installed = onPath(NAME);
  if (installed) return { words: [installed, "guard"] };
  const project = fileURLToPath(new URL("../../..", import.meta.url));
  const uvx = onPath("uvx");
  if (uvx) return { words: [uvx, "--quiet", "--from", project, NAME, "guard"], installs: true };
  return { failure: `its program is missing; run \`pipx install "${project}"\`` };
}
