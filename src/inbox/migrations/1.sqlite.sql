-- tower-webhook, the inbox in SQLite, stored format 1. Times are milliseconds since 1970.
CREATE TABLE IF NOT EXISTS tower_webhook_inbox (
    id               INTEGER PRIMARY KEY AUTOINCREMENT,
    key              BLOB    NOT NULL UNIQUE,
    scope            TEXT    NOT NULL,
    state            TEXT    NOT NULL,
    due_at           INTEGER NOT NULL,
    attempts         INTEGER NOT NULL DEFAULT 0,
    earlier_attempts INTEGER NOT NULL DEFAULT 0,
    lost_attempts    INTEGER NOT NULL DEFAULT 0,
    received_at      INTEGER NOT NULL,
    retention        INTEGER NOT NULL,
    size             INTEGER NOT NULL,
    event_type       TEXT,
    dedup_key        TEXT,
    tenant           TEXT
) STRICT;
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_pending ON tower_webhook_inbox (scope, due_at) WHERE state = 'pending';
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_running ON tower_webhook_inbox (scope, due_at) WHERE state = 'running';
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_done ON tower_webhook_inbox (due_at) WHERE state = 'done';
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_dead ON tower_webhook_inbox (id) WHERE state = 'dead';
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_requests (
    event_id INTEGER PRIMARY KEY,
    head     TEXT    NOT NULL,
    body     BLOB    NOT NULL
) STRICT;
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_attempts (
    event_id   INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at   INTEGER,
    cause      TEXT,
    PRIMARY KEY (event_id, number)
) STRICT, WITHOUT ROWID;
INSERT INTO tower_webhook_format (name, version) VALUES ('inbox', 1) ON CONFLICT DO NOTHING;
