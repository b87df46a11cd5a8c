-- The tables of today's format, from which a new SQLite store is made. A test checks that the migrations give the same.
-- Times are Unix milliseconds. JSON columns hold the types of the same name in records.rs and history.rs.

-- Single values, by name. facts.rs lists them.
CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Every commit of a turn checks that its process holds the lease, and that the step is the next one.
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL, -- empty outside a thread
    place TEXT NOT NULL, -- JSON
    model TEXT,
    cursor TEXT, -- where the channel reads back from after a gap
    active_at INTEGER NOT NULL,
    lease_holder INTEGER,
    lease_number INTEGER NOT NULL DEFAULT 0, -- counts the changes of holder
    reply_token TEXT, -- what the platform needs in order to answer the latest message; only its adapter reads it
    thread_read_to TEXT, -- the message up to which its thread was read
    UNIQUE (channel, chat, thread)
) STRICT;
CREATE INDEX conversations_by_activity ON conversations (active_at, id);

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
    recoveries INTEGER NOT NULL DEFAULT 0,
    is_command INTEGER NOT NULL DEFAULT 0, -- with job, it spares queries from parsing an input that may be damaged
    job INTEGER,
    is_announced INTEGER NOT NULL DEFAULT 0, -- the chat has seen the message of this job, which waits behind an approval
    step INTEGER NOT NULL DEFAULT 0,
    is_restored INTEGER NOT NULL DEFAULT 0, -- it came from a backup, so it may have gone on since, and must not be continued
    tool_ms INTEGER NOT NULL DEFAULT 0, -- the time that calls have taken since it last sent something
    reply_token TEXT, -- none if no message began the turn
    message TEXT, -- the chat message that began it
    may_be_silent INTEGER NOT NULL DEFAULT 0,
    reads_thread INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX turns_in_order ON turns (conversation, urgent, id);

-- A turn that ends moves here under the same id, unless it was a chat command.
CREATE TABLE finished_turns (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    at INTEGER NOT NULL,
    finished_at INTEGER NOT NULL,
    sender TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX finished_turns_in_order ON finished_turns (conversation, id);

CREATE TABLE history (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    entry TEXT NOT NULL, -- JSON
    turn INTEGER, -- the turn, finished or not, that made the row; rows from format 1 have none
    PRIMARY KEY (conversation, position)
) STRICT, WITHOUT ROWID;

-- What was said and done, for the tool recall and for the owner. Unlike the history, it is never compacted.
CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT, -- an open dashboard asks for what came after an id
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    turn INTEGER NOT NULL,
    at INTEGER NOT NULL,
    speaker TEXT, -- none for the bot
    text TEXT NOT NULL,
    kind TEXT NOT NULL DEFAULT 'words', -- entries.rs lists the others
    detail TEXT -- JSON, for a call
) STRICT;
CREATE INDEX transcript_in_order ON transcript (conversation, id);
CREATE INDEX transcript_by_people ON transcript (conversation, id) WHERE speaker IS NOT NULL;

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
    open_turn INTEGER, -- set until the call has its result
    turn INTEGER,
    started INTEGER NOT NULL DEFAULT 0 -- the intent to run the call is committed; it matters only while open_turn is set
) STRICT;
CREATE INDEX audit_open ON audit (open_turn) WHERE open_turn IS NOT NULL;

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    key TEXT NOT NULL, -- makes a repeated send harmless where the platform allows
    slot TEXT,
    content TEXT NOT NULL, -- JSON
    reply_token TEXT, -- if there is none, the conversation's is used
    reply_to TEXT -- the message that the entry is shown as a reply to
) STRICT;
CREATE INDEX outbox_in_order ON outbox (conversation, id);

-- The files in the outbox, in pieces, so that none is ever in memory whole.
CREATE TABLE file_chunks (
    key TEXT NOT NULL, -- of the outbox entry
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (key, position)
) STRICT;

-- Sent messages that will be edited: previews and approval prompts.
CREATE TABLE slots (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (conversation, name)
) STRICT, WITHOUT ROWID;

-- Copies of the latest replies, where a platform may report their failure later.
CREATE TABLE sent_replies (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    key TEXT NOT NULL UNIQUE,
    content TEXT NOT NULL, -- JSON
    reply_token TEXT -- the conversation's, when the reply was sent
) STRICT;
CREATE INDEX sent_replies_by_conversation ON sent_replies (conversation);

-- The tokens of each request to a model.
CREATE TABLE model_requests (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL,
    day TEXT NOT NULL,
    sender TEXT NOT NULL,
    model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL -- none for a model without a price
) STRICT;
CREATE INDEX model_requests_by_day ON model_requests (day);

-- The daily totals that the caps read.
CREATE TABLE usage (
    day TEXT NOT NULL,
    sender TEXT NOT NULL, -- empty for the day's total
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (day, sender)
) STRICT, WITHOUT ROWID;
CREATE INDEX usage_by_sender ON usage (sender, day);

-- The daily sums of model_requests, with tokens as the caps count them.
CREATE TABLE usage_shares (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    sender TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    person TEXT, -- JSON: the sender with their name
    PRIMARY KEY (day, model, sender)
) STRICT, WITHOUT ROWID;

-- The chats that were told that a daily cap is near.
CREATE TABLE cap_warnings (
    day TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (day, subject)
) STRICT, WITHOUT ROWID;

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    creator TEXT NOT NULL, -- JSON
    message TEXT NOT NULL,
    repeat TEXT NOT NULL, -- JSON
    due_at INTEGER NOT NULL,
    scheduled_at INTEGER NOT NULL DEFAULT 0, -- when due_at was worked out; a future time shows that the clock was wrong
    command TEXT,
    timezone TEXT
) STRICT;
CREATE INDEX jobs_due ON jobs (due_at);
CREATE INDEX jobs_by_conversation ON jobs (conversation);
CREATE INDEX jobs_by_scheduled_at ON jobs (scheduled_at);

-- Background processes. A row stays for a day after its process has ended.
CREATE TABLE processes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    creator TEXT NOT NULL, -- JSON
    holder INTEGER NOT NULL, -- the daemon that started it, as in lease_holder
    key TEXT NOT NULL UNIQUE,
    command TEXT NOT NULL,
    working_dir TEXT,
    chain INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ending TEXT, -- JSON; NULL while it runs
    ended_at INTEGER
) STRICT;
CREATE INDEX processes_by_conversation ON processes (conversation);
CREATE INDEX processes_running ON processes (holder) WHERE ending IS NULL;

-- Which worker has each workspace. A worker is named by its URL.
CREATE TABLE workspace_places (
    workspace TEXT PRIMARY KEY,
    worker TEXT NOT NULL,
    state TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX workspace_places_by_worker ON workspace_places (worker);

-- The workers that have said which workspaces they had when they were first listed, and those not yet placed.
CREATE TABLE surveyed_workers (worker TEXT PRIMARY KEY) STRICT;
CREATE TABLE found_workspaces (
    workspace TEXT NOT NULL,
    worker TEXT NOT NULL,
    PRIMARY KEY (workspace, worker)
) STRICT;

-- The dashboard's sign-in codes and tokens.
CREATE TABLE dashboard_secrets (
    hash TEXT PRIMARY KEY,
    is_code INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Copies of rows that could not be read, so that nothing is lost when work goes on without them.
CREATE TABLE damaged_rows (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    description TEXT NOT NULL,
    content TEXT NOT NULL -- JSON: the row's columns as text
) STRICT;
