-- tower-webhook, the inbox in Postgres, stored format 1. Times are milliseconds since 1970.
CREATE TABLE IF NOT EXISTS tower_webhook_format (
    name    text   PRIMARY KEY,
    version bigint NOT NULL
);
CREATE TABLE IF NOT EXISTS tower_webhook_inbox (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key              bytea  NOT NULL UNIQUE,
    scope            text   NOT NULL,
    state            text   NOT NULL,
    due_at           bigint NOT NULL,
    attempts         bigint NOT NULL DEFAULT 0,
    earlier_attempts bigint NOT NULL DEFAULT 0,
    lost_attempts    bigint NOT NULL DEFAULT 0,
    received_at      bigint NOT NULL,
    retention        bigint NOT NULL,
    size             bigint NOT NULL,
    event_type       text,
    dedup_key        text,
    tenant           text
) WITH (autovacuum_vacuum_scale_factor = 0.01, vacuum_index_cleanup = true);
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_pending ON tower_webhook_inbox (scope, due_at) WHERE state = 'pending';
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_running ON tower_webhook_inbox (scope, due_at) WHERE state = 'running';
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_done ON tower_webhook_inbox (due_at) WHERE state = 'done';
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_dead ON tower_webhook_inbox (id) WHERE state = 'dead';
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_requests (
    event_id bigint PRIMARY KEY,
    head     text   NOT NULL,
    body     bytea  NOT NULL
);
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_attempts (
    event_id   bigint NOT NULL,
    number     bigint NOT NULL,
    started_at bigint NOT NULL,
    ended_at   bigint,
    cause      text,
    PRIMARY KEY (event_id, number)
);
INSERT INTO tower_webhook_format (name, version) VALUES ('inbox', 1) ON CONFLICT DO NOTHING;
