-- tower-webhook, stored format 1.
CREATE TABLE IF NOT EXISTS tower_webhook_leases (
    key        bytea       PRIMARY KEY,
    token      bytea       NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE TABLE IF NOT EXISTS tower_webhook_done (
    key        bytea       PRIMARY KEY,
    expires_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS tower_webhook_done_expires_at ON tower_webhook_done (expires_at);
