-- tower-webhook, the store in SQLite, stored format 1. Times are milliseconds since 1970.
CREATE TABLE IF NOT EXISTS tower_webhook_format (
    name    TEXT    PRIMARY KEY,
    version INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tower_webhook_leases (
    key        BLOB    PRIMARY KEY,
    token      BLOB    NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tower_webhook_done (
    key        BLOB    PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tower_webhook_done_expires_at ON tower_webhook_done (expires_at);
INSERT INTO tower_webhook_format (name, version) VALUES ('store', 1) ON CONFLICT DO NOTHING;
