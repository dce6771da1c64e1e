#!/usr/bin/env bash
# Lints the Pi extension, checks its types against Pi's own, and tests it against a fake Pi.
# Arguments go to Biome, as in `--write`.
set -euo pipefail
cd "$(dirname "$0")/.."

programs=$(tests/stack/programs.sh lint | tail -n 1)
cache=$(dirname "$programs")
export PATH=$programs:$PATH

biome check "$@" otel_pi/guard/extension otel_pi/job tests/extension tests/stack/drawing

mkdir -p build
cat >build/tsconfig.json <<JSON
{
  "include": ["../otel_pi/guard/extension"],
  "compilerOptions": {
    "allowJs": true, "checkJs": true, "noEmit": true, "skipLibCheck": true,
    "strict": true, "noImplicitAny": false,
    "module": "preserve", "target": "esnext", "lib": ["esnext"],
    "types": ["node"], "typeRoots": ["$cache/lint/node_modules/@types"],
    "paths": { "@earendil-works/*": ["$cache/npm/node_modules/@earendil-works/*"] }
  }
}
JSON
tsc --project build/tsconfig.json

node --test "tests/extension/*.test.js"
