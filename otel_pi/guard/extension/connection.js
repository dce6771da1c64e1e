// Ask the child about this session, and show what every answer has to say.

import { Child } from "./child.js";
import { described, destination, watchRoutes } from "./models.js";
import { guardSetting, isInLimitedJob, isSwitchedOn } from "./settings.js";

// Nobody is waiting for a job, and a verdict that comes late stops it.
const DEFAULT_VERDICT_SECONDS = isInLimitedJob() ? 60 : 5;
const COMMAND_MS = 60_000;

export class Connection {
  /** The reason for the block that the last answer gave. */
  standing = undefined;
  /** The state of `/request-meter`. */
  meter = { since: 0, alerts: true };
  ended = false;

  /**
   * @param {Context} ctx
   * @param {import("./lineage.js").Lineage} lineage
   * @param {import("./screen.js").Screen} screen
   */
  constructor(ctx, { options, parent }, screen) {
    this.options = options;
    this.parent = parent;
    this.screen = screen;
    this.seesRoutes = watchRoutes(ctx);
    const inherited = ctx.sessionManager.getEntries().length;
    /** How many entries of an unsaved session the child has. */
    this.forwarded = inherited;
    this.child = new Child(options.config ? ["--budget-config", options.config] : [], () => {
      this.forwarded = inherited;
    });
  }

  get failsClosed() {
    const { enforce, config } = this.options;
    if (isInLimitedJob()) return true;
    return enforce && isSwitchedOn("fail_closed", config) && !isSwitchedOn("observe", config);
  }

  /** @param {Context} ctx */
  question(ctx, entries) {
    const sessions = ctx.sessionManager;
    const started = sessions.getHeader()?.timestamp;
    const unsent = entries.slice(this.forwarded);
    const spool = unsent.length ? { started, parent: this.parent, entries: unsent } : undefined;
    const usage = ctx.getContextUsage();
    return {
      session: {
        id: sessions.getSessionId(),
        cwd: ctx.cwd,
        file: sessions.getSessionFile(),
        spool,
      },
      enforce: this.options.enforce,
      publicRates: this.options.publicRates,
      model: described(ctx, destination(ctx)),
      contextTokens: usage?.tokens ?? undefined,
      window: usage?.contextWindow,
      width: process.stdout.columns,
      ...this.meter,
    };
  }

  /** @param {Context} ctx */
  async ask(ctx, op, fields = {}, isUrgent = true) {
    if (this.ended) return { ended: true };
    const sessions = ctx.sessionManager;
    // Pi Fabric exports its agents' usage to a session file by itself.
    const entries = sessions.getSessionFile() || this.parent?.exports ? [] : sessions.getEntries();
    const seconds = Number(guardSetting("verdict_seconds", this.options.config));
    const wait = isUrgent ? 1000 * (seconds > 0 ? seconds : DEFAULT_VERDICT_SECONDS) : COMMAND_MS;
    const question = () => ({ op, ...this.question(ctx, entries), ...fields });
    const answer = await this.child.ask(question, wait, isUrgent);
    if (this.ended) return { ended: true };
    if (answer.failure) {
      if (op !== "summary") this.showFailure(ctx, answer.failure);
      return answer;
    }
    this.forwarded = Math.max(this.forwarded, entries.length);
    // A summary may be older than the answers that overtook it.
    if (op !== "summary") this.show(ctx, answer);
    return answer;
  }

  show(ctx, { status, standing, notices }) {
    const { screen } = this;
    if (screen.said.delete("failure"))
      screen.tell(ctx, "otel-pi is checking the budget again.", "info");
    this.standing = standing;
    for (const { key, text } of notices) screen.tellOnce(ctx, key, text);
    screen.status = status;
    screen.drawStatus(ctx);
  }

  showFailure(ctx, failure) {
    const { screen } = this;
    const effect = this.standing || this.failsClosed ? "are blocked" : "go on unchecked";
    const text = `otel-pi cannot check the budget: ${failure}. Requests ${effect}`;
    screen.tellOnce(ctx, "failure", `${text}; see \`otel-pi doctor\`.`);
    screen.status &&= "otel-pi is not answering";
    screen.drawStatus(ctx);
  }

  // Nothing waits for these two, so nothing of them may be thrown.

  refresh(ctx) {
    this.ask(ctx, "status", {}, false).catch(() => {});
  }

  summarise(ctx) {
    this.ask(ctx, "summary", {}, false)
      .then(({ text }) => text && ctx.isIdle() && this.screen.showSummary(ctx, text))
      .catch(() => {});
  }

  close() {
    this.ended = true;
    this.child.close();
  }
}
