-- From format 1 to format 2. The tables are described in schema.sql.

CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO facts SELECT 'trusted_time', max(active_at) FROM conversations HAVING count(*) > 0;

CREATE TABLE damaged_rows (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    description TEXT NOT NULL,
    content TEXT NOT NULL
) STRICT;

ALTER TABLE turns ADD COLUMN is_command INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN job INTEGER;
UPDATE turns SET is_command = input -> '$.command' IS NOT NULL, job = input ->> '$.scheduled.job'
WHERE json_valid(input);

ALTER TABLE jobs ADD COLUMN scheduled_at INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jobs_by_scheduled_at ON jobs (scheduled_at);

ALTER TABLE jobs ADD COLUMN command TEXT;
ALTER TABLE jobs ADD COLUMN timezone TEXT;

ALTER TABLE turns ADD COLUMN is_announced INTEGER NOT NULL DEFAULT 0;

CREATE TABLE file_chunks (
    key TEXT NOT NULL,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (key, position)
) STRICT;
INSERT INTO file_chunks SELECT key, 0, 0, file FROM outbox WHERE file IS NOT NULL;
ALTER TABLE outbox DROP COLUMN file;

ALTER TABLE conversations ADD COLUMN lease_holder INTEGER;
ALTER TABLE conversations ADD COLUMN lease_number INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN step INTEGER NOT NULL DEFAULT 0;

ALTER TABLE turns ADD COLUMN is_restored INTEGER NOT NULL DEFAULT 0;

ALTER TABLE turns ADD COLUMN tool_ms INTEGER NOT NULL DEFAULT 0;

CREATE TABLE finished_turns (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    at INTEGER NOT NULL,
    finished_at INTEGER NOT NULL,
    sender TEXT NOT NULL
) STRICT;
CREATE INDEX finished_turns_in_order ON finished_turns (conversation, id);

ALTER TABLE history ADD COLUMN turn INTEGER;
ALTER TABLE audit ADD COLUMN turn INTEGER;

ALTER TABLE audit ADD COLUMN started INTEGER NOT NULL DEFAULT 0;
UPDATE audit SET started = 1, turn = open_turn WHERE open_turn IS NOT NULL AND outcome = 'started';

CREATE TABLE model_requests (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL,
    day TEXT NOT NULL,
    sender TEXT NOT NULL,
    model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL
) STRICT;
CREATE INDEX model_requests_by_day ON model_requests (day);
-- Format 1 kept one number for each day and sender.
INSERT INTO model_requests (turn, day, sender, model, input_tokens, cached_tokens, output_tokens)
SELECT 0, day, sender, 'unknown', tokens, 0, 0 FROM usage WHERE sender != '';
ALTER TABLE usage ADD COLUMN cost REAL NOT NULL DEFAULT 0;
CREATE INDEX usage_by_sender ON usage (sender, day);

CREATE TABLE cap_warnings (
    day TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (day, subject)
) STRICT, WITHOUT ROWID;

CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    turn INTEGER NOT NULL,
    at INTEGER NOT NULL,
    speaker TEXT,
    text TEXT NOT NULL,
    kind TEXT NOT NULL DEFAULT 'words',
    detail TEXT
) STRICT;
CREATE INDEX transcript_in_order ON transcript (conversation, id);
INSERT INTO transcript (conversation, turn, at, speaker, text)
SELECT conversation, 0, at, CASE WHEN entry -> '$.user' IS NOT NULL THEN 'someone' END, text
FROM (
    SELECT *, CASE WHEN json_valid(entry) THEN
        coalesce(entry ->> '$.user.text', entry ->> '$.assistant.text', entry ->> '$.summary.text')
    END AS text FROM history
) WHERE text != '' ORDER BY conversation, position;

ALTER TABLE conversations ADD COLUMN reply_token TEXT;
ALTER TABLE turns ADD COLUMN reply_token TEXT;
ALTER TABLE outbox ADD COLUMN reply_token TEXT;

ALTER TABLE turns ADD COLUMN message TEXT;
ALTER TABLE turns ADD COLUMN may_be_silent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN reads_thread INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN thread_read_to TEXT;
ALTER TABLE outbox ADD COLUMN reply_to TEXT;

CREATE TABLE processes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    creator TEXT NOT NULL,
    holder INTEGER NOT NULL,
    key TEXT NOT NULL UNIQUE,
    command TEXT NOT NULL,
    working_dir TEXT,
    chain INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ending TEXT,
    ended_at INTEGER
) STRICT;
CREATE INDEX processes_by_conversation ON processes (conversation);
CREATE INDEX processes_running ON processes (holder) WHERE ending IS NULL;

CREATE TABLE workspace_places (
    workspace TEXT PRIMARY KEY,
    worker TEXT NOT NULL,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX workspace_places_by_worker ON workspace_places (worker);
CREATE TABLE surveyed_workers (worker TEXT PRIMARY KEY) STRICT;
CREATE TABLE found_workspaces (
    workspace TEXT NOT NULL,
    worker TEXT NOT NULL,
    PRIMARY KEY (workspace, worker)
) STRICT;
INSERT INTO facts SELECT 'older_than_places', 1 WHERE EXISTS (SELECT 1 FROM conversations);

CREATE TABLE sent_replies (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    key TEXT NOT NULL UNIQUE,
    content TEXT NOT NULL,
    reply_token TEXT
) STRICT;
CREATE INDEX sent_replies_by_conversation ON sent_replies (conversation);

CREATE INDEX conversations_by_activity ON conversations (active_at, id);
CREATE INDEX transcript_by_people ON transcript (conversation, id) WHERE speaker IS NOT NULL;

CREATE TABLE usage_shares (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    sender TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    person TEXT,
    PRIMARY KEY (day, model, sender)
) STRICT, WITHOUT ROWID;
INSERT INTO usage_shares SELECT day, model, sender, input_tokens, 0, NULL FROM model_requests;

CREATE TABLE dashboard_secrets (
    hash TEXT PRIMARY KEY,
    is_code INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
