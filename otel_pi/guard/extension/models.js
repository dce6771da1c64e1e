// Models as the child is told of them, and where a virtual model's requests really go.

import { shared } from "./values.js";

export const isVirtual = (model) => model?.api === "pi-virtual";
export const sameModel = (a, b) => a?.provider === b?.provider && a?.id === b?.id;

/** @param {Context} ctx @param {PiModel} model */
export function isOnPlan({ modelRegistry: registry }, model) {
  const offersPlan = registry.getProvider?.(model.provider)?.auth?.oauth?.isSubscription;
  return Boolean(offersPlan) && registry.isUsingOAuth(model);
}

/** Without the model's address and headers, which may hold keys. */
export function described(ctx, model) {
  if (!model) return undefined;
  const { provider, id, cost, contextWindow, maxTokens, input, reasoning } = model;
  const how = { virtual: isVirtual(model), signedIn: isOnPlan(ctx, model) };
  return { provider, id, cost, contextWindow, maxTokens, input, reasoning, ...how };
}

/** What a downgrade has to go by. @param {Context} ctx */
export function choices(ctx) {
  const isEnabled = (model) => ctx.scopedModels?.some((scoped) => sameModel(scoped.model, model));
  const isImage = (block) => block?.type === "image";
  const { messages } = /** @type {any} */ (ctx.sessionManager).buildSessionProjection();
  return {
    models: ctx.modelRegistry
      .getAvailable()
      .map((model) => ({ ...described(ctx, model), scoped: isEnabled(model) })),
    hasImages: messages.some(({ content }) => Array.isArray(content) && content.some(isImage)),
  };
}

// No event names the model that a router chose. Pi's runtime, which is not part of its extension
// API, resolves each route under the abort signal of its run or summary, and is listened in on.
// Where that fails, the destination is unknown, and the request is judged as a metered one.
shared.routes ??= { chosen: new WeakMap(), checks: new WeakMap(), watched: new WeakSet() };

/** Says whether routes can be seen. @param {Context} ctx */
export function watchRoutes(ctx) {
  const { runtime } = /** @type {any} */ (ctx.modelRegistry);
  const { chosen, checks, watched } = shared.routes;
  const resolveModel = runtime?.resolveModel?.bind(runtime);
  if (!resolveModel || watched.has(runtime)) return Boolean(resolveModel);
  watched.add(runtime);
  runtime.resolveModel = async (selected, messages, options) => {
    const route = await resolveModel(selected, messages, options);
    if (options?.signal && options.reason !== "direct") chosen.set(options.signal, route.model);
    await checks.get(options?.signal)?.(route.model);
    return route;
  };
  return true;
}

/** Pi routes a summary only after its hook. `check` throws to stop it. */
export const checkRoute = (signal, check) => shared.routes.checks.set(signal, check);

/** The model that this run's latest request goes to. @param {Context} ctx */
export const destination = (ctx) =>
  (isVirtual(ctx.model) && shared.routes.chosen.get(ctx.signal)) || ctx.model;
