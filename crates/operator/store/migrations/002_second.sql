-- Single values, by name. facts.rs lists them.
CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO facts SELECT 'trusted_time', max(active_at) FROM conversations HAVING count(*) > 0;

-- Copies of rows that could not be read, so that nothing is lost when work goes on without them.
CREATE TABLE damaged_rows (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    description TEXT NOT NULL,
    content TEXT NOT NULL -- JSON: the row's columns as text
) STRICT;

-- Queries use these columns, so that none has to parse an input that may be damaged.
ALTER TABLE turns ADD COLUMN is_command INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN job INTEGER;
UPDATE turns SET is_command = input -> '$.command' IS NOT NULL, job = input ->> '$.scheduled.job'
WHERE json_valid(input);

-- When due_at was worked out. A time in the future shows that the clock was wrong then.
ALTER TABLE jobs ADD COLUMN scheduled_at INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jobs_by_scheduled_at ON jobs (scheduled_at);

ALTER TABLE jobs ADD COLUMN command TEXT;
ALTER TABLE jobs ADD COLUMN timezone TEXT;

-- Whether the chat has been shown the message of a job's turn that waits behind an approval.
ALTER TABLE turns ADD COLUMN is_announced INTEGER NOT NULL DEFAULT 0;

-- The files in the outbox, in pieces, so that none is ever in memory whole.
CREATE TABLE file_chunks (
    key TEXT NOT NULL, -- of the outbox entry
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (key, position)
) STRICT;
INSERT INTO file_chunks SELECT key, 0, 0, file FROM outbox WHERE file IS NOT NULL;
ALTER TABLE outbox DROP COLUMN file;

-- Every commit of a turn checks that its process holds the lease, and that the step is the next one.
ALTER TABLE conversations ADD COLUMN lease_holder INTEGER;
ALTER TABLE conversations ADD COLUMN lease_number INTEGER NOT NULL DEFAULT 0; -- counts the changes of holder
ALTER TABLE turns ADD COLUMN step INTEGER NOT NULL DEFAULT 0;

-- The turn came from a backup, so it may have gone on since, and must not be continued.
ALTER TABLE turns ADD COLUMN is_restored INTEGER NOT NULL DEFAULT 0;

-- The time that calls have taken since the turn last sent something.
ALTER TABLE turns ADD COLUMN tool_ms INTEGER NOT NULL DEFAULT 0;

-- A turn that ends moves here under the same id, unless it was a chat command.
CREATE TABLE finished_turns (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    at INTEGER NOT NULL,
    finished_at INTEGER NOT NULL,
    sender TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX finished_turns_in_order ON finished_turns (conversation, id);

-- The turn, finished or not, that made the row. Rows from format 1 have none.
ALTER TABLE history ADD COLUMN turn INTEGER;
ALTER TABLE audit ADD COLUMN turn INTEGER;

-- Whether the intent to run the call is committed. It matters only while open_turn is set.
ALTER TABLE audit ADD COLUMN started INTEGER NOT NULL DEFAULT 0;
UPDATE audit SET started = 1, turn = open_turn WHERE open_turn IS NOT NULL AND outcome = 'started';

-- The tokens of each request to a model. The table usage keeps the daily totals that the caps read.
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
-- Format 1 kept one number for each day and sender.
INSERT INTO model_requests (turn, day, sender, model, input_tokens, cached_tokens, output_tokens)
SELECT 0, day, sender, 'unknown', tokens, 0, 0 FROM usage WHERE sender != '';
ALTER TABLE usage ADD COLUMN cost REAL NOT NULL DEFAULT 0;
CREATE INDEX usage_by_sender ON usage (sender, day);

-- The chats that were told that a daily cap is near.
CREATE TABLE cap_warnings (
    day TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (day, subject)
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
INSERT INTO transcript (conversation, turn, at, speaker, text)
SELECT conversation, 0, at, CASE WHEN entry -> '$.user' IS NOT NULL THEN 'someone' END, text
FROM (
    SELECT *, CASE WHEN json_valid(entry) THEN
        coalesce(entry ->> '$.user.text', entry ->> '$.assistant.text', entry ->> '$.summary.text')
    END AS text FROM history
) WHERE text != '' ORDER BY conversation, position;

-- What a platform needs from a message in order to answer it. Only its adapter reads it.
ALTER TABLE conversations ADD COLUMN reply_token TEXT; -- of the latest message
ALTER TABLE turns ADD COLUMN reply_token TEXT; -- none if no message began the turn
ALTER TABLE outbox ADD COLUMN reply_token TEXT; -- if there is none, the conversation's is used

-- The chat message that began a turn, and what follows from the way in which it was sent.
ALTER TABLE turns ADD COLUMN message TEXT;
ALTER TABLE turns ADD COLUMN may_be_silent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN reads_thread INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN thread_read_to TEXT; -- the message up to which its thread was read
ALTER TABLE outbox ADD COLUMN reply_to TEXT; -- the message that the entry is shown as a reply to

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
INSERT INTO facts SELECT 'older_than_places', 1 WHERE EXISTS (SELECT 1 FROM conversations);

-- Copies of the latest replies, where a platform may report their failure later.
CREATE TABLE sent_replies (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    key TEXT NOT NULL UNIQUE,
    content TEXT NOT NULL, -- JSON
    reply_token TEXT -- the conversation's, when the reply was sent
) STRICT;
CREATE INDEX sent_replies_by_conversation ON sent_replies (conversation);

-- For the list of conversations.
CREATE INDEX conversations_by_activity ON conversations (active_at, id);
CREATE INDEX transcript_by_people ON transcript (conversation, id) WHERE speaker IS NOT NULL;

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
INSERT INTO usage_shares SELECT day, model, sender, input_tokens, 0, NULL FROM model_requests;

-- The dashboard's sign-in codes and tokens.
CREATE TABLE dashboard_secrets (
    hash TEXT PRIMARY KEY,
    is_code INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
