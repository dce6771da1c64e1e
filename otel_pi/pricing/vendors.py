"""Work out whose price list a model is on. A missing price is better than a wrong one."""

import re
from collections.abc import Iterable

# Pi's provider ids, and the vendor prefixes that proxies use, as the public list names them.
PUBLIC_IDS = {
    "amazon-bedrock": "aws",
    "anthropic": "anthropic",
    "azure": "azure",
    "azure-openai-responses": "azure",
    "baseten": "baseten",
    "bedrock": "aws",
    "cerebras": "cerebras",
    "cloudflare-workers-ai": "cloudflare",
    "cohere": "cohere",
    "deepseek": "deepseek",
    "fireworks": "fireworks",
    "gemini": "google",
    "github-copilot": "github-copilot",
    "google": "google",
    "google-vertex": "google",
    "groq": "groq",
    "minimax": "minimax",
    "mistral": "mistral",
    "mistralai": "mistral",
    "moonshotai": "moonshotai",
    "openai": "openai",
    "openai-codex": "openai",
    "openrouter": "openrouter",
    "perplexity": "perplexity",
    "together": "together",
    "vertex_ai": "google",
    "x-ai": "x-ai",
    "xai": "x-ai",
    "z-ai": "zai",
    "zai": "zai",
}
# Closed models, which cost their maker's price whoever passes them on.
FAMILIES = {
    r"claude-": "anthropic",
    r"gpt-\d|o\d($|-)|codex-|chatgpt-": "openai",
    r"gemini-": "google",
    r"grok-": "xai",
}
LOCAL_PROVIDER = (
    r"ollama|lm[-_ ]?studio|llama[-_.]?(cpp|server|file|swap)|vllm|mlx|^local(ai|host)?$"
)
# The ports of Ollama and LM Studio, which serve any weights under any name.
LOCAL_ADDRESS = r":(11434|1234)(/|$)"
# These sell open weights, so their prefix names a price and not just a maker.
HOSTS = ("baseten", "bedrock", "cerebras", "fireworks", "groq", "openrouter", "together")
OPEN_WEIGHTS = r"gpt-oss|gemma|llama|qwen|phi-?\d|distill|gguf|[-:]\d+(\.\d+)?b\b|deepseek-(r1|v3)"


_ROUTE_END = re.compile(r"[/:@|]|__|\.(?=[a-z])")


def is_local(provider: str, addresses: Iterable[str] = ()) -> bool:
    by_name = re.search(LOCAL_PROVIDER, provider, re.IGNORECASE)
    return bool(by_name) or any(re.search(LOCAL_ADDRESS, address) for address in addresses)


def behind_proxy(model: str) -> tuple[str, str] | None:
    """The vendor and model that an unknown provider passes on, if that is beyond doubt."""
    name = model.lower()
    # A gateway may put its route before the name: `global:`, `eu/`, `us.anthropic.`.
    for start in (0, *(separator.end() for separator in _ROUTE_END.finditer(name))):
        vendor, _, rest = name[start:].partition("/")
        if rest and is_local(vendor):
            return None
        if rest and vendor in PUBLIC_IDS and (vendor in HOSTS or not _is_open(rest)):
            return vendor, rest
        maker = next((m for family, m in FAMILIES.items() if re.match(family, name[start:])), None)
        if maker and not rest and not _is_open(name):
            return maker, name[start:]
    return None


def _is_open(model: str) -> bool:
    return bool(re.search(OPEN_WEIGHTS, model))


def is_named_free(model: str) -> bool:
    """OpenRouter has `:free`, and OpenCode `-free`."""
    return bool(re.search(r"[-:/]free$", model, re.IGNORECASE))
