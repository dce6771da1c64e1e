// Let a request go, or stop it before it is sent.

import { checkRoute, described, isVirtual } from "./models.js";
import { isInLimitedJob } from "./settings.js";

const RECENT_REPLIES = 5;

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

export class Gate {
  /** The reason for the abort under way. */
  reason = undefined;
  summaryWasBlocked = false;

  /**
   * @param {import("./connection.js").Connection} connection
   * @param {import("./screen.js").Screen} screen
   */
  constructor(connection, screen) {
    this.connection = connection;
    this.screen = screen;
  }

  /** Why a request may not be sent, if it may not. @param {Context} ctx */
  async refusal(ctx, kind, promptTokens, fields = {}) {
    const { connection, screen } = this;
    const recent = recentUsage(ctx.sessionManager);
    const answer = await connection.ask(ctx, "verdict", { kind, promptTokens, recent, ...fields });
    let reason = answer.action === "block" ? answer.reason : undefined;
    if (answer.failure) {
      const rule = isInLimitedJob()
        ? "the job has --max-usd."
        : "guard.fail_closed is set. To go on, start Pi with --no-budget=1.";
      const closed = `otel-pi blocked this request: it cannot check the budget (${answer.failure}), and ${rule}`;
      reason = connection.standing || (connection.failsClosed ? closed : undefined);
    }
    reason &&= screen.reworded(reason);
    // Print mode shows a stopped reply's error by itself.
    if (reason && !answer.quiet && !(kind === "request" && ctx.mode === "print")) {
      screen.tell(ctx, reason, "error");
    }
    return reason;
  }

  /** @param {Context} ctx */
  async letsRequestGo(ctx, tokens) {
    this.reason = await this.refusal(ctx, "request", tokens);
    if (!this.reason) return true;
    if (ctx.mode === "json") process.exitCode = 1;
    ctx.abort();
    return false;
  }

  /** @param {Context} ctx */
  async letsSummaryGo(ctx, tokens, signal) {
    const judge = async (fields) => {
      const reason = await this.refusal(ctx, "summary", tokens, fields);
      this.summaryWasBlocked = Boolean(reason);
      return reason;
    };
    if (!(isVirtual(ctx.model) && this.connection.seesRoutes)) return !(await judge({}));
    checkRoute(signal, async (model) => {
      const reason = await judge({ model: described(ctx, model) });
      if (reason) throw new Error(reason);
    });
    return true;
  }

  takeSummaryBlock() {
    const was = this.summaryWasBlocked;
    this.summaryWasBlocked = false;
    return was;
  }

  /** The reply to put in the place of one that this gate aborted. */
  withReason(message) {
    const { reason } = this;
    this.reason = undefined;
    if (!reason || !["aborted", "error"].includes(message.stopReason)) return undefined;
    return { message: { ...message, stopReason: "aborted", errorMessage: reason } };
  }
}
