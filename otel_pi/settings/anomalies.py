from typing import Annotated

from msgspec import Meta

from otel_pi.settings.section import Section

Count = Annotated[int, Meta(ge=1)]
Repeats = Annotated[int, Meta(ge=2, le=1000)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Thresholds(Section, kw_only=True):
    """The `[anomalies]` table. A rule trips when a value reaches its threshold."""

    prompt_tokens: Annotated[Count, Meta(description="`prompt_size`: tokens in a prompt.")] = 80_000
    prompt_share: Annotated[
        Share, Meta(description="`prompt_size`: a prompt's share of the window.")
    ] = 0.4
    prompt_high_risk_share: Annotated[
        Share, Meta(description="`prompt_size`: the share that `session` calls high risk.")
    ] = 0.7
    jump_tokens: Annotated[
        Count, Meta(description="`prompt_jump`: growth since the last comparable prompt.")
    ] = 20_000
    jump_ratio: Annotated[
        float, Meta(ge=1, description="`prompt_jump`: the new prompt over the last one.")
    ] = 1.5
    cache_minutes: Annotated[
        float, Meta(gt=0, description="`cache_collapse`: the most time between the two requests.")
    ] = 5.0
    cache_prompt_tokens: Annotated[
        Count, Meta(description="`cache_collapse`: the least size of both prompts.")
    ] = 20_000
    cache_share_before: Annotated[
        Share, Meta(description="`cache_collapse`: the least cached share of the first prompt.")
    ] = 0.5
    cache_share_after: Annotated[
        Share, Meta(description="`cache_collapse`: the most cached share of the second prompt.")
    ] = 0.1
    cache_lost_tokens: Annotated[
        Count, Meta(description="`cache_collapse`: the rise in tokens not read from the cache.")
    ] = 10_000
    duplicate_requests: Annotated[
        Repeats, Meta(description="`duplicate_requests`: identical payloads in a row.")
    ] = 3
    retry_storm: Annotated[
        Count, Meta(description="`retry_storm`: HTTP 429 or 5xx responses in a row.")
    ] = 2
    failure_streak: Annotated[
        Count, Meta(description="`failure_streak`: failed replies in a row.")
    ] = 3
    contributor_tokens: Annotated[
        Count, Meta(description="`large_contributor`: tokens in a tool result or shell output.")
    ] = 20_000
    contributor_share: Annotated[
        Share, Meta(description="`large_contributor`: its share of the window.")
    ] = 0.1
    major_contributor_tokens: Annotated[
        Count, Meta(description="The size from which `session` points out a tool result.")
    ] = 8_000
    nested_tokens: Annotated[
        Count, Meta(description="`nested_usage`: tokens that a run's tools report.")
    ] = 100_000
    output_tokens: Annotated[Count, Meta(description="`output`: tokens in a reply.")] = 16_000
    reasoning_tokens: Annotated[
        Count, Meta(description="`reasoning`: reasoning tokens in one reply.")
    ] = 16_000
    reasoning_repeat_tokens: Annotated[
        Count, Meta(description="`reasoning`: reasoning tokens in each of two replies in a row.")
    ] = 8_000
    reasoning_repeat_share: Annotated[
        Share, Meta(description="`reasoning`: their share of each reply's output.")
    ] = 0.8
    context_share: Annotated[
        Share, Meta(description="`context_near_limit`: the context's share of the window.")
    ] = 0.85
    request_count: Annotated[Count, Meta(description="`request_count`: requests in a run.")] = 30
    cumulative_prompt_tokens: Annotated[
        Count, Meta(description="`cumulative_prompt`: the sum of a run's prompts.")
    ] = 500_000
    cumulative_total_tokens: Annotated[
        Count, Meta(description="`cumulative_total`: all of a run's tokens.")
    ] = 750_000
    compactions: Annotated[Count, Meta(description="`compaction`: compactions in a run.")] = 2
    loop_repeats: Annotated[
        Repeats, Meta(description="`tool_loop`: identical calls with identical results.")
    ] = 5
    loop_cycle: Annotated[
        int, Meta(ge=1, le=10, description="`tool_loop`: the most calls in a cycle.")
    ] = 3
