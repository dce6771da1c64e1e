-- Times are epoch milliseconds. Blobs are MessagePack unless said otherwise.

CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- How far each file has been read. `session` is null for a file that is none.
CREATE TABLE files (
    number INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE, -- in the file system's encoding
    session INTEGER,
    stamp INTEGER NOT NULL,
    cursor BLOB
);
CREATE INDEX files_by_session ON files (session);

-- Files outside the roots that the Pi extension asked to have followed.
CREATE TABLE adopted (path BLOB PRIMARY KEY, agent TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE skips (
    reason TEXT NOT NULL,
    file INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    PRIMARY KEY (reason, file, offset)
) WITHOUT ROWID;

CREATE TABLE sessions (
    number INTEGER PRIMARY KEY,
    -- Pi's ids are unique within one working folder only.
    id TEXT NOT NULL,
    cwd TEXT NOT NULL,
    agent TEXT NOT NULL,
    project TEXT NOT NULL,
    started INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    name TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    -- What the file says about its parent.
    named_parent TEXT NOT NULL,
    marker BLOB,
    -- Its place in the tree, by today's knowledge.
    parent INTEGER,
    root INTEGER NOT NULL,
    source TEXT NOT NULL DEFAULT '',
    subagent TEXT NOT NULL DEFAULT '',
    member_of TEXT NOT NULL DEFAULT '',
    claimant INTEGER,
    via INTEGER NOT NULL DEFAULT 0,
    -- Reported spend that the stream holds, and that child files have since been found to repeat.
    prepaid BLOB,
    unsettled INTEGER NOT NULL DEFAULT 1,
    forgotten INTEGER NOT NULL DEFAULT 0,
    UNIQUE (id, cwd)
);
CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX sessions_by_claimant ON sessions (claimant) WHERE claimant IS NOT NULL;
CREATE INDEX sessions_by_root ON sessions (root);
CREATE INDEX sessions_by_activity ON sessions (active_at);
CREATE INDEX forgotten_sessions ON sessions (number) WHERE forgotten;
CREATE INDEX unsettled_sessions ON sessions (number) WHERE unsettled;

-- Facts, packed as they were read. There are two views of them:
--   owned:    each fact once, in the session that it belongs to today. Reports read this.
--   streamed: each fact once, in the order first seen, and never revised. Counters and spans do.
CREATE TABLE segments (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL,
    owned INTEGER NOT NULL,
    streamed INTEGER NOT NULL,
    derived INTEGER NOT NULL,
    size INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    written INTEGER NOT NULL, -- the file's mtime
    lost BLOB, -- keys that an older session has since taken from the owned view
    netted BLOB, -- by key, what is left of a call in the stream after a report prepaid it
    facts BLOB NOT NULL -- LZ4
);
CREATE INDEX segments_by_session ON segments (session);

-- The key of every fact ever read, forgotten ones too, by the hour in which its message began.
CREATE TABLE seen (
    hour INTEGER NOT NULL,
    session INTEGER NOT NULL,
    keys BLOB NOT NULL, -- 64-bit integers, little-endian
    UNIQUE (hour, session)
);

-- Rollups of the owned view by quarter hour.
CREATE TABLE spend (
    session INTEGER NOT NULL,
    quarter INTEGER NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    kind TEXT NOT NULL,
    pricing TEXT NOT NULL,
    failed INTEGER NOT NULL,
    tool TEXT NOT NULL,
    subagent TEXT NOT NULL,
    source TEXT NOT NULL,
    derived INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    incomplete INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    reasoning INTEGER NOT NULL,
    cost REAL NOT NULL,
    PRIMARY KEY (
        session, quarter, provider, model, kind, pricing, failed, tool, subagent, source, derived
    )
) WITHOUT ROWID;
CREATE INDEX spend_by_time ON spend (quarter);

CREATE TABLE activity (
    session INTEGER NOT NULL,
    quarter INTEGER NOT NULL,
    tool TEXT NOT NULL, -- a newline for prompts
    calls INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    PRIMARY KEY (session, quarter, tool)
) WITHOUT ROWID;

-- Owned reports of delegated work, indexed for reconciling.
CREATE TABLE reports (
    key INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    at INTEGER NOT NULL,
    source TEXT NOT NULL,
    group_name TEXT NOT NULL,
    claim TEXT NOT NULL,
    follow TEXT NOT NULL,
    subagent TEXT NOT NULL,
    via INTEGER NOT NULL,
    merged_group TEXT, -- null unless it is another
    owner INTEGER NOT NULL,
    report BLOB NOT NULL
);
CREATE INDEX reports_by_session ON reports (session);
CREATE INDEX reports_by_owner ON reports (owner);
CREATE INDEX reports_to_follow ON reports (at) WHERE follow != '';

-- Sessions whose place in the tree has to be worked out again.
CREATE TABLE relinks (session INTEGER PRIMARY KEY);

-- Hashes of the marks that each session has or seeks, by which a relink finds its relatives.
CREATE TABLE ties (
    mark INTEGER NOT NULL,
    sought INTEGER NOT NULL,
    session INTEGER NOT NULL,
    PRIMARY KEY (mark, sought, session)
) WITHOUT ROWID;
CREATE INDEX ties_by_session ON ties (session);

-- The rates behind today's estimates, as JSON; null for a model without a price.
CREATE TABLE rates (
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    card TEXT,
    PRIMARY KEY (provider, model)
) WITHOUT ROWID;

-- Counters and histograms.
CREATE TABLE series (
    metric TEXT NOT NULL,
    labels BLOB NOT NULL,
    value REAL NOT NULL,
    buckets BLOB,
    exemplar BLOB,
    held_until INTEGER, -- null until a collector has seen it
    PRIMARY KEY (metric, labels)
) WITHOUT ROWID;

CREATE TABLE slots (label TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (label, value))
WITHOUT ROWID;

-- Where each reader of the stream stands within a session, and when its open run times out.
CREATE TABLE timelines (
    reader TEXT NOT NULL,
    session INTEGER NOT NULL,
    due INTEGER,
    state BLOB NOT NULL,
    UNIQUE (reader, session)
);
CREATE INDEX timelines_due ON timelines (reader, due) WHERE due IS NOT NULL;
