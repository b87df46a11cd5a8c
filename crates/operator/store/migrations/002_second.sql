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
