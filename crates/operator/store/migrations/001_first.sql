-- Times are Unix milliseconds. JSON columns hold the types of the same name in records.rs and history.rs.

CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL, -- empty outside a thread
    place TEXT NOT NULL, -- JSON
    model TEXT,
    cursor TEXT, -- where the channel reads back from after a gap
    active_at INTEGER NOT NULL,
    UNIQUE (channel, chat, thread)
) STRICT;

-- Every admitted message, so that a redelivery is known.
CREATE TABLE seen (
    bot TEXT NOT NULL,
    chat TEXT NOT NULL,
    message TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (bot, chat, message)
) STRICT, WITHOUT ROWID;

-- Unfinished turns only. Ids are never reused, since slots and stop signals name them.
CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    urgent INTEGER NOT NULL,
    at INTEGER NOT NULL,
    sender TEXT NOT NULL, -- JSON
    input TEXT NOT NULL, -- JSON
    rounds INTEGER NOT NULL DEFAULT 0,
    replies INTEGER NOT NULL DEFAULT 0,
    in_doubt INTEGER NOT NULL DEFAULT 0,
    stopped INTEGER NOT NULL DEFAULT 0,
    recoveries INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX turns_in_order ON turns (conversation, urgent, id);

CREATE TABLE history (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    entry TEXT NOT NULL, -- JSON
    PRIMARY KEY (conversation, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE approvals (
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    token TEXT NOT NULL,
    plan TEXT NOT NULL, -- JSON
    prompt TEXT NOT NULL,
    asked_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    decision TEXT -- JSON
) STRICT;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    sender TEXT NOT NULL,
    conversation TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL, -- JSON
    verdict TEXT NOT NULL,
    rule TEXT NOT NULL,
    approver TEXT,
    profile TEXT NOT NULL,
    outcome TEXT NOT NULL,
    open_turn INTEGER -- set until the call has its result
) STRICT;
CREATE INDEX audit_open ON audit (open_turn) WHERE open_turn IS NOT NULL;

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    key TEXT NOT NULL, -- makes a repeated send harmless where the platform allows
    slot TEXT,
    content TEXT NOT NULL, -- JSON
    file BLOB
) STRICT;
CREATE INDEX outbox_in_order ON outbox (conversation, id);

-- Sent messages that will be edited: previews and approval prompts.
CREATE TABLE slots (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (conversation, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE usage (
    day TEXT NOT NULL,
    sender TEXT NOT NULL, -- empty for the day's total
    tokens INTEGER NOT NULL,
    PRIMARY KEY (day, sender)
) STRICT, WITHOUT ROWID;

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    creator TEXT NOT NULL, -- JSON
    message TEXT NOT NULL,
    repeat TEXT NOT NULL, -- JSON
    due_at INTEGER NOT NULL
) STRICT;
CREATE INDEX jobs_due ON jobs (due_at);
CREATE INDEX jobs_by_conversation ON jobs (conversation);
