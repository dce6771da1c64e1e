type Pi = import("@earendil-works/pi-coding-agent").ExtensionAPI;
type Context = import("@earendil-works/pi-coding-agent").ExtensionContext;
type CommandContext = import("@earendil-works/pi-coding-agent").ExtensionCommandContext;
type PiModel = NonNullable<Context["model"]>;
