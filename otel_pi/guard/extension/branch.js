// The git branch of a folder, from its files. Running git would obey the repository's configuration.

import { dirname, join, resolve } from "node:path";
import { textOf } from "./files.js";

export function branchOf(folder) {
  const linked = /^gitdir: (.+)/.exec(textOf(join(folder, ".git")))?.[1];
  const head = textOf(join(resolve(folder, linked ?? ".git"), "HEAD"));
  if (head) return /^ref: refs\/heads\/([^.\s]\S*)/.exec(head)?.[1];
  return dirname(folder) === folder ? undefined : branchOf(dirname(folder));
}
