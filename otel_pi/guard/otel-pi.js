// otel-pi guard. `otel-pi extension install` writes this file; changes to it will be lost.
//
// It decides nothing and counts nothing: it asks one `otel-pi guard` child, in JSON lines.
// Pi dies of an unhandled rejection, and of a context used after its session has ended.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

const COMMAND = ["otel-pi", "guard"];

const NAME = "otel-pi";
const LINEAGE = "OTEL_PI_LINEAGE";
const DEFAULT_VERDICT_SECONDS = 5;
const COMMAND_MS = 30_000;
const RESTART_MS = 2_000;
const GIVE_UP_MS = 60_000;
const REDRAW_MS = 250;
const RECENT_REPLIES = 5;
const BYTES_PER_TOKEN = 4;
const SHELLS = ["bash", "powershell"];
const COMMANDS = {
  budget: ["Spend against your limits", "set", "on", "off", "reset", "models", "explain"],
  cost: ["This session's cost, delegated work included"],
  "context-budget": ["What fills the context, and what put it there"],
  metrics: ["This session's numbers, as otel-pi exports them"],
  "request-meter": ["Each run's usage and anomalies", "json", "alerts on", "alerts off", "reset"],
};

// Subagents may run inside this process, each with its own copy of this module.
const shared = (globalThis[Symbol.for(NAME)] ??= { owner: undefined });

/** The `otel-pi guard` process. `ask` never rejects: it gives `{ failure }` instead. */
class Child {
  constructor(args) {
    this.args = args;
    this.pending = new Map();
    this.serial = 0;
    this.startedAt = 0;
  }

  start() {
    this.startedAt = Date.now();
    const child = spawn(COMMAND[0], [...COMMAND.slice(1), ...this.args], { windowsHide: true });
    this.process = child;
    let unread = "";
    let complaint = "";
    child.on("error", (error) => this.end(child, cannotStart(error)));
    child.on("close", () => this.end(child, complaint || "its process ended"));
    child.stdin.on("error", () => {});
    child.stderr.setEncoding("utf8").on("data", (text) => {
      complaint = text.trim().split("\n").pop().replace(/^otel-pi: /, "");
    });
    child.stdout.setEncoding("utf8").on("data", (text) => {
      const lines = (unread + text).split("\n");
      unread = lines.pop();
      for (const answer of lines.map(parse)) this.pending.get(answer?.id)?.(answer);
    });
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) handle.unref?.();
  }

  end(child, failure) {
    if (child !== this.process) return;
    child.kill("SIGKILL");
    this.process = undefined;
    this.failure = failure;
    for (const settle of [...this.pending.values()]) settle({ failure });
  }

  ask(message, milliseconds) {
    // A late child may only be reading a long history, so it is left to finish, unawaited.
    if (Date.now() - this.lateSince > GIVE_UP_MS) this.end(this.process, "it hung");
    try {
      if (!this.process && Date.now() - this.startedAt > RESTART_MS) this.start();
    } catch (error) {
      // Node throws some failures to start, and emits the others.
      this.failure = cannotStart(error);
    }
    if (!this.process || this.lateSince) return Promise.resolve({ failure: this.failure });
    const id = ++this.serial;
    this.process.stdin.write(`${JSON.stringify({ id, ...message }, wellFormed)}\n`);
    return new Promise((done) => {
      const timer = setTimeout(() => {
        this.lateSince ??= Date.now();
        this.failure = `no answer within ${milliseconds / 1000} s`;
        done({ failure: this.failure });
      }, milliseconds);
      this.pending.set(id, (answer) => {
        clearTimeout(timer);
        this.pending.delete(id);
        this.lateSince = undefined;
        done(answer);
      });
    });
  }

  close() {
    if (this.lateSince) this.end(this.process, "it hung");
    this.process?.stdin.end();
  }
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const cannotStart = (error) => `cannot start ${COMMAND[0]}: ${error.code}`;
const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
const tokensIn = (value) => Math.ceil(JSON.stringify(value ?? "").length / BYTES_PER_TOKEN);
const sameModel = (a, b) => a?.provider === b?.provider && a?.id === b?.id;

/** One of the two settings that matter most when the child cannot be asked for them. */
function guardSetting(name, budgetConfig) {
  const variable = process.env[`OTEL_PI_GUARD_${name.toUpperCase()}`];
  if (variable) return variable.toLowerCase();
  const base = process.env.XDG_CONFIG_HOME ?? "";
  const usual = join(isAbsolute(base) ? base : join(homedir(), ".config"), NAME, "config.toml");
  try {
    const assignment = new RegExp(`^[^#\\n]*\\b${name}["']?\\s*=\\s*["']?([\\w.]+)`, "m");
    const path = budgetConfig && existsSync(budgetConfig) ? budgetConfig : usual;
    return assignment.exec(readFileSync(path, "utf8"))?.[1];
  } catch {
    return undefined;
  }
}

/** Without the model's address and headers, which may hold keys. */
function described(model) {
  if (!model) return undefined;
  const { provider, id, cost, contextWindow, maxTokens } = model;
  return { provider, id, cost, contextWindow, maxTokens };
}

function recentUsage(sessions) {
  const found = [];
  let entry = sessions.getLeafEntry();
  for (; entry && found.length < RECENT_REPLIES; entry = sessions.getEntry(entry.parentId)) {
    const { role, usage, model, stopReason } = entry.message ?? {};
    if (role === "assistant" && usage?.output && stopReason !== "aborted") {
      const { input, output, cacheRead, cacheWrite } = usage;
      found.push({ model, input, output, cacheRead, cacheWrite });
    }
  }
  return found;
}

/** Where a tool or skill comes from, without versions, credentials or local paths. */
function sourceOf({ sourceInfo, namespace }) {
  if (namespace?.name?.startsWith("mcp__")) {
    return `mcp:${namespace.aliases?.[0] ?? namespace.name.slice("mcp__".length)}`;
  }
  const source = sourceInfo?.source ?? "";
  if (source === "builtin" || source === "auto") return source;
  if (source.startsWith("npm:")) return source.replace(/(?<=^npm:.+)@.*/, "");
  if (!/^(git[:@]|(https?|ssh):\/\/)/.test(source)) return "local";
  const address = source.replace(/^(git:(?!\/\/))?(\w+:\/\/)?([^/]*@)?/, "");
  return `git:${address.replace(/[@#?].*/, "").replace(/\.git$/, "").replace(":", "/")}`;
}

const sourcesOf = (items) => Object.fromEntries(items.map((item) => [item.name, sourceOf(item)]));

export default async function otelPi(pi) {
  const host = await import("@earendil-works/pi-coding-agent").catch(() => ({}));

  pi.registerFlag("no-budget", { type: "boolean", description: "Enforce no otel-pi budget" });
  pi.registerFlag("budget-config", { type: "string", description: "Budget from this TOML file" });

  let child; // Set while the session lasts.
  let options; // What the flags say, or else the parent's.
  let parent; // Who started this Pi.
  let forwarded; // How many entries of an unsaved session the child has.
  let standing; // The reason for the block that the last answer gave.
  let blocked; // The reason for the abort under way.
  let downgrade; // What to restore after the run.
  let request; // What is known of the request under way.
  let status; // The status line, as the child last gave it.
  let lastSetup;
  let prompt = { tokens: 0, skills: [] };
  let streamed = { bytes: 0, drawnAt: 0 };
  let switching = false;
  const meter = { since: 0, alerts: true };
  const said = new Set();
  const running = new Set();

  /** Handlers run only while the session lasts. */
  const on = (event, handler) =>
    pi.on(event, (details, ctx) => (child ? handler(details, ctx) : undefined));

  const record = (event, fields) => pi.appendEntry(NAME, { event, ...fields });

  function tell(ctx, text, type = "warning") {
    if (ctx.hasUI) ctx.ui.notify(text, type);
    else process.stderr.write(`${text}\n`);
  }

  function tellOnce(ctx, key, text) {
    if (!said.has(key)) tell(ctx, text);
    said.add(key);
  }

  function drawStatus(ctx) {
    const tokens = Math.round(streamed.bytes / BYTES_PER_TOKEN);
    const count = tokens < 1000 ? tokens : `${(tokens / 1000).toFixed(1)}k`;
    ctx.ui.setStatus(NAME, status && tokens ? `${status} · ~${count} out` : status || undefined);
  }

  /** Tells whatever Pi starts from now on whose child it is. */
  function publish(ctx) {
    if (shared.owner?.child !== child) return;
    process.env[LINEAGE] = JSON.stringify({
      id: ctx.sessionManager.getSessionId(),
      ancestors: parent ? [parent.id].concat(parent.ancestors ?? []) : [],
      tools: [...running].concat(parent?.tools ?? []),
      fabricRun: process.env.PI_FABRIC_PARENT_RUN,
      options,
    });
  }

  async function ask(ctx, op, fields = {}, milliseconds = undefined) {
    const sessions = ctx.sessionManager;
    const session = { id: sessions.getSessionId(), cwd: ctx.cwd, file: sessions.getSessionFile() };
    // Pi Fabric exports its agents' usage to a session file by itself.
    const entries = session.file || parent?.exports ? [] : sessions.getEntries();
    if (entries.length > forwarded) {
      const started = sessions.getHeader()?.timestamp;
      session.spool = { started, parent, entries: entries.slice(forwarded) };
    }
    const usage = ctx.getContextUsage();
    const message = {
      op,
      session,
      enforce: options.enforce,
      model: described(downgrade?.model && op !== "verdict" ? downgrade.model : ctx.model),
      contextTokens: usage?.tokens ?? undefined,
      window: usage?.contextWindow,
      width: process.stdout.columns,
      ...meter,
      ...fields,
    };
    const seconds = Number(guardSetting("verdict_seconds", options.config));
    const asked = child;
    const answer = await asked.ask(
      message,
      milliseconds ?? 1000 * (seconds > 0 ? seconds : DEFAULT_VERDICT_SECONDS),
    );
    if (asked !== child) return { ended: true };
    if (answer.failure) {
      status &&= "otel-pi is not answering";
      tellOnce(ctx, "failure", `otel-pi cannot check the budget: ${answer.failure}. ${fallback()}`);
    } else {
      if (said.delete("failure")) tell(ctx, "otel-pi is checking the budget again.", "info");
      forwarded = Math.max(forwarded, entries.length);
      status = answer.status;
      standing = answer.standing;
      for (const { key, text } of answer.notices) tellOnce(ctx, key, text);
    }
    drawStatus(ctx);
    return answer;
  }

  const failsClosed = () =>
    options.enforce && ["true", "1"].includes(guardSetting("fail_closed", options.config));

  function fallback() {
    const effect = standing || failsClosed() ? "Requests are blocked" : "Requests go on unchecked";
    return `${effect}; see \`otel-pi doctor\`.`;
  }

  /** The reason why a request may not be sent, if there is one. */
  async function gate(ctx, kind, tokens) {
    const recent = recentUsage(ctx.sessionManager);
    const answer = await ask(ctx, "verdict", { kind, promptTokens: tokens, recent });
    let reason = answer.action === "block" ? answer.reason : undefined;
    if (answer.failure) {
      const closed =
        `otel-pi blocked this request: it cannot check the budget (${answer.failure}), and ` +
        "guard.fail_closed is set. To go on, start Pi with --no-budget.";
      reason = standing || (failsClosed() ? closed : undefined);
    }
    // Print mode shows a stopped reply's error by itself.
    if (reason && !answer.quiet && !(kind === "request" && ctx.mode === "print")) {
      tell(ctx, reason, "error");
    }
    return reason;
  }

  async function gateRequest(ctx, tokens) {
    blocked = await gate(ctx, "request", tokens);
    if (!blocked) return;
    if (ctx.mode === "json") process.exitCode = 1;
    ctx.abort();
  }

  async function switchTo(model) {
    switching = true;
    try {
      return await pi.setModel(model);
    } finally {
      switching = false;
    }
  }

  async function restore() {
    const before = downgrade;
    downgrade = undefined;
    if (before && (await switchTo(before.model))) pi.setThinkingLevel(before.thinking);
  }

  function activeTools() {
    const active = new Set(pi.getActiveTools());
    return pi.getAllTools().filter((tool) => active.has(tool.name));
  }

  function setupOf(ctx, skills) {
    return {
      event: "setup",
      piVersion: host.VERSION,
      provider: ctx.model?.provider,
      model: ctx.model?.id,
      window: ctx.model?.contextWindow,
      tools: sourcesOf(activeTools()),
      skills: sourcesOf(skills),
    };
  }

  function recordSetup(ctx) {
    const setup = setupOf(ctx, prompt.skills);
    const text = JSON.stringify(setup);
    if (text !== lastSetup) pi.appendEntry(NAME, setup);
    lastSetup = text;
  }

  /** For a session whose system prompt is in no file yet. */
  function previewOf(ctx) {
    const schema = ({ name, description, parameters }) => ({ name, description, parameters });
    const setup = setupOf(ctx, ctx.getSystemPromptOptions().skills ?? []);
    return { system: ctx.getSystemPrompt(), tools: activeTools().map(schema), setup };
  }

  pi.on("session_start", (_, ctx) => {
    const id = ctx.sessionManager.getSessionId();
    // Loaded twice, as by a copy and `-e`.
    if (shared.owner?.id === id) return;
    const inherited = process.env[LINEAGE];
    const lineage = parse(inherited);
    const config = pi.getFlag("budget-config");
    options = {
      enforce: !pi.getFlag("no-budget") && lineage?.options?.enforce !== false,
      config: config ? resolve(config.replace(/^~(?=\/)/, homedir())) : lineage?.options?.config,
    };
    parent = !lineage?.id ? undefined : {
      id: lineage.id,
      ancestors: lineage.ancestors,
      tools: lineage.tools,
      // Pi's shell tools name their session in this variable.
      shell: !shared.owner && process.env.PI_SESSION_ID === lineage.id,
      exports: process.env.PI_FABRIC_PARENT_RUN !== lineage.fabricRun,
    };
    const entries = ctx.sessionManager.getEntries();
    forwarded = entries.length;
    const isSetup = (entry) => entry.customType === NAME && entry.data?.event === "setup";
    lastSetup = JSON.stringify(entries.findLast(isSetup)?.data);
    child = new Child(options.config ? ["--budget-config", options.config] : []);
    shared.owner ??= { id, child, inherited };
    publish(ctx);
    refresh(ctx);
  });

  /** Nothing waits for this, so nothing of it may be thrown. */
  function refresh(ctx) {
    ask(ctx, "status", {}, COMMAND_MS).catch(() => {});
  }

  on("session_shutdown", async (_, ctx) => {
    try {
      // Or the session would resume on the cheap model.
      await restore();
      if (!ctx.sessionManager.getSessionFile()) await ask(ctx, "status");
    } finally {
      if (shared.owner?.child === child) {
        if (shared.owner.inherited) process.env[LINEAGE] = shared.owner.inherited;
        else delete process.env[LINEAGE];
        shared.owner = undefined;
      }
      child.close();
      child = undefined;
    }
  });

  on("before_agent_start", (event, ctx) => {
    prompt = { tokens: tokensIn(event.prompt), skills: event.systemPromptOptions?.skills ?? [] };
    ctx.ui.setWidget(NAME, undefined);
  });

  // A model set here applies to this request; set in `context`, it would be one request late.
  on("turn_start", async (_, ctx) => {
    const known = ctx.getContextUsage()?.tokens;
    const tokens = known ?? tokensIn(ctx.sessionManager.buildSessionProjection().messages);
    const fields = { promptTokens: tokens + prompt.tokens };
    prompt.tokens = 0;
    const answer = await ask(ctx, "status");
    if (answer.failure || answer.ended || answer.action === "block") return;
    if (answer.action !== "downgrade") return restore();
    const models = ctx.modelRegistry.getAvailable().map(described);
    const { target, failure, ended } = await ask(ctx, "downgrade", { ...fields, models });
    if (failure || ended) return;
    const model = target && ctx.modelRegistry.find(target.provider, target.id);
    if (!model) return restore();
    if (sameModel(model, ctx.model)) return;
    const before = downgrade ?? { model: ctx.model, thinking: pi.getThinkingLevel() };
    if (await switchTo(model)) downgrade = before;
  });

  on("model_select", (_, ctx) => {
    if (switching) return;
    // The user's own choice is not to be undone.
    downgrade = undefined;
    refresh(ctx);
  });

  on("context", async (event, ctx) => {
    request = undefined;
    await gateRequest(ctx, ctx.getContextUsage()?.tokens ?? tokensIn(event.messages));
    if (blocked || !child) return;
    request = { statuses: [] };
    recordSetup(ctx);
  });

  on("before_provider_request", (event) => {
    if (!request) return;
    const payload = JSON.stringify(event.payload) ?? "";
    request.hash = createHash("sha256").update(payload).digest("hex").slice(0, 16);
    request.sentAt = performance.now();
  });

  on("after_provider_response", async (event, ctx) => {
    if (!request) return;
    request.statuses.push(event.status);
    // The provider's own retries pass no other gate.
    if (event.status >= 400 && pi.getSettings?.().retry?.provider?.maxRetries) {
      await gateRequest(ctx, ctx.getContextUsage()?.tokens ?? undefined);
    }
  });

  on("message_update", ({ assistantMessageEvent: update }, ctx) => {
    if (!request || !update.type.endsWith("_delta")) return;
    const now = performance.now();
    if (request.sentAt) request.firstTokenMs ??= Math.round(now - request.sentAt);
    streamed.bytes += Buffer.byteLength(update.delta ?? "");
    if (now - streamed.drawnAt < REDRAW_MS) return;
    streamed.drawnAt = now;
    drawStatus(ctx);
  });

  on("message_end", ({ message }) => {
    if (message.role !== "assistant") return undefined;
    const { hash, statuses, firstTokenMs } = request ?? {};
    if (hash || statuses?.length) record("request", { hash, statuses, firstTokenMs });
    const reason = blocked;
    request = blocked = undefined;
    streamed = { bytes: 0, drawnAt: 0 };
    const stopped = reason && ["aborted", "error"].includes(message.stopReason);
    if (!stopped) return undefined;
    return { message: { ...message, stopReason: "aborted", errorMessage: reason } };
  });

  on("tool_execution_start", async (event, ctx) => {
    if (!SHELLS.includes(event.toolName)) running.add(event.toolCallId);
    publish(ctx);
    // A subagent must find the reply that started it already counted.
    await ask(ctx, "status");
  });

  on("tool_execution_end", (event, ctx) => {
    running.delete(event.toolCallId);
    publish(ctx);
  });

  on("agent_settled", async (_, ctx) => {
    await restore();
    const { ended } = await ask(ctx, "status");
    if (ended || !ctx.hasUI) return;
    ask(ctx, "summary", {}, COMMAND_MS)
      .then(({ text }) => text && ctx.isIdle() && ctx.ui.setWidget(NAME, text.split("\n")))
      .catch(() => {});
  });

  on("session_before_compact", async ({ preparation }, ctx) => {
    const reason = await gate(ctx, "summary", preparation?.tokensBefore);
    return reason ? { cancel: true } : undefined;
  });

  on("session_compact", ({ reason }, ctx) => {
    record("compaction", { reason });
    refresh(ctx);
  });

  on("session_compact_failed", ({ reason, aborted }) => {
    record("compaction_failed", { reason, aborted: Boolean(aborted) });
  });

  // Moving in the tree costs nothing without a summary.
  on("session_before_tree", async ({ preparation }, ctx) => {
    const { userWantsSummary, entriesToSummarize: entries } = preparation;
    if (!userWantsSummary || !entries.length) return undefined;
    const tokens = Math.min(tokensIn(entries), ctx.getContextUsage()?.tokens ?? Infinity);
    return (await gate(ctx, "summary", tokens)) ? { cancel: true } : undefined;
  });

  on("session_tree", (_, ctx) => refresh(ctx));

  on("cache_warming_decision", async ({ action }, ctx) => {
    if (action === "stop") return undefined;
    const reason = await gate(ctx, "warming", ctx.getContextUsage()?.tokens ?? undefined);
    return reason ? { action: "stop" } : undefined;
  });

  for (const [name, [description, ...choices]] of Object.entries(COMMANDS)) {
    pi.registerCommand(name, {
      description,
      getArgumentCompletions(typed) {
        const matches = choices.filter((choice) => choice.startsWith(typed) && choice !== typed);
        return matches.length ? matches.map((value) => ({ value, label: value })) : null;
      },
      async handler(words, ctx) {
        if (!child) return;
        const fields = { name, words, preview: previewOf(ctx) };
        const answer = await ask(ctx, "command", fields, COMMAND_MS);
        if (answer.ended) return;
        Object.assign(meter, answer.meter);
        if (answer.meter?.since) ctx.ui.setWidget(NAME, undefined);
        if (answer.failure || answer.error) {
          if (ctx.mode === "print" || ctx.mode === "json") process.exitCode = 1;
          tell(ctx, `otel-pi: ${answer.failure ?? answer.error}`, "error");
        } else if (ctx.mode === "print") {
          // Pi sends `process.stdout` to standard error here.
          writeSync(1, `${answer.text}\n`);
        } else {
          tell(ctx, answer.text, "info");
        }
      },
    });
  }
}
