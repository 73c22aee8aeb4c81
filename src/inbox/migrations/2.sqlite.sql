-- tower-webhook, the inbox in SQLite, from stored format 1 to 2. Releases that read format 1 can still use it.
ALTER TABLE tower_webhook_inbox ADD COLUMN endpoint TEXT;

ALTER TABLE tower_webhook_inbox ADD COLUMN request_id INTEGER;

ALTER TABLE tower_webhook_inbox ADD COLUMN order_key INTEGER;

ALTER TABLE tower_webhook_inbox ADD COLUMN free_tries INTEGER;

ALTER TABLE tower_webhook_inbox ADD COLUMN remark TEXT;

ALTER TABLE tower_webhook_inbox_attempts ADD COLUMN status INTEGER;

ALTER TABLE tower_webhook_inbox_attempts ADD COLUMN answer BLOB;

ALTER TABLE tower_webhook_inbox_attempts ADD COLUMN duration INTEGER;

ALTER TABLE tower_webhook_inbox_attempts ADD COLUMN repeats INTEGER;

CREATE TABLE IF NOT EXISTS tower_webhook_inbox_scopes (
    scope      TEXT    PRIMARY KEY,
    scheme     TEXT    NOT NULL,
    sender     TEXT    NOT NULL,
    target     TEXT    NOT NULL,
    secrets    TEXT    NOT NULL,
    process    TEXT    NOT NULL,
    expires_at INTEGER NOT NULL,
    has_worker INTEGER NOT NULL DEFAULT 0,
    endpoint   TEXT    NOT NULL DEFAULT '',
    alias      TEXT    NOT NULL DEFAULT ''
) STRICT, WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_queues (
    scope           TEXT    PRIMARY KEY,
    paused_at       INTEGER,
    rate_used_until INTEGER NOT NULL DEFAULT 0,
    gate            TEXT,
    gate_since      INTEGER
) STRICT, WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_rejected (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    scope       TEXT    NOT NULL,
    received_at INTEGER NOT NULL,
    code        TEXT    NOT NULL,
    size        INTEGER NOT NULL,
    head        TEXT    NOT NULL,
    body        BLOB    NOT NULL
) STRICT;
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_counts (
    scope      TEXT    NOT NULL,
    endpoint   TEXT    NOT NULL,
    hour       INTEGER NOT NULL,
    unfinished INTEGER NOT NULL,
    done       INTEGER NOT NULL,
    dead       INTEGER NOT NULL,
    purged     INTEGER NOT NULL,
    PRIMARY KEY (scope, endpoint, hour)
) STRICT, WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_alerts (
    scope   TEXT    NOT NULL,
    kind    TEXT    NOT NULL,
    due_at  INTEGER,
    details TEXT    NOT NULL,
    PRIMARY KEY (scope, kind)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_rejected_scope ON tower_webhook_inbox_rejected (scope, id, size);

-- An event with no order key, target or tenant is in none of these indexes, and pays nothing for them.
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_order ON tower_webhook_inbox (order_key, due_at, id)
    WHERE order_key IS NOT NULL AND state IN ('pending', 'running');

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_request ON tower_webhook_inbox (request_id) WHERE request_id IS NOT NULL;

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_unavailable ON tower_webhook_inbox (scope) WHERE remark = 'unavailable';

-- Postgres limits the size of an index entry, so this has only the start of the tenant. A query
-- that spells the state as this does cannot use the index of all pending events instead.
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_tenant ON tower_webhook_inbox (scope, substr(tenant, 1, 200), due_at)
    WHERE tenant IS NOT NULL AND state || '' = 'pending';

-- The operator's lists. They are on expressions, so that no statement of a worker can choose them.
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_by_state ON tower_webhook_inbox ((state || ' ' || scope), received_at, id);

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_by_type ON tower_webhook_inbox (substr(event_type, 1, 200), received_at, id)
    WHERE event_type IS NOT NULL;

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_by_tenant ON tower_webhook_inbox (substr(tenant, 1, 200), received_at, id)
    WHERE tenant IS NOT NULL;

-- Keys are random, so in one sorted list each new event would change another page. In sections of 4,096 events, the
-- new ones share a few pages. A search looks into each section.
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_by_key ON tower_webhook_inbox ((id / 4096), substr(dedup_key, 1, 200))
    WHERE dedup_key IS NOT NULL;

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_deaths ON tower_webhook_inbox (scope, due_at) WHERE state = 'dead';

-- Triggers keep the counts, so that those stay right whichever release writes.
CREATE TRIGGER IF NOT EXISTS tower_webhook_inbox_inserted AFTER INSERT ON tower_webhook_inbox BEGIN
    INSERT INTO tower_webhook_inbox_counts VALUES (new.scope, coalesce(new.endpoint, ''), new.received_at / 3600000,
        (new.state IN ('pending', 'running')), (new.state = 'done'), (new.state = 'dead'), 0)
    ON CONFLICT (scope, endpoint, hour) DO UPDATE SET unfinished = unfinished + excluded.unfinished, done = done + excluded.done,
        dead = dead + excluded.dead;
END;
-- Most changes stay in their row of the counts, which exists because it counts the event. They need only one write.
CREATE TRIGGER IF NOT EXISTS tower_webhook_inbox_updated AFTER UPDATE OF state ON tower_webhook_inbox
WHEN (old.state IN ('done', 'dead') OR new.state IN ('done', 'dead'))
    AND (old.scope, old.endpoint, old.received_at) IS (new.scope, new.endpoint, new.received_at) BEGIN
    UPDATE tower_webhook_inbox_counts
    SET unfinished = unfinished + (new.state IN ('pending', 'running')) - (old.state IN ('pending', 'running')),
        done = done + (new.state = 'done') - (old.state = 'done'), dead = dead + (new.state = 'dead') - (old.state = 'dead')
    WHERE scope = new.scope AND endpoint = coalesce(new.endpoint, '') AND hour = new.received_at / 3600000;
END;
CREATE TRIGGER IF NOT EXISTS tower_webhook_inbox_moved AFTER UPDATE OF scope, endpoint, received_at ON tower_webhook_inbox
WHEN (old.scope, old.endpoint, old.received_at) IS NOT (new.scope, new.endpoint, new.received_at) BEGIN
    INSERT INTO tower_webhook_inbox_counts VALUES (old.scope, coalesce(old.endpoint, ''), old.received_at / 3600000,
        -(old.state IN ('pending', 'running')), -(old.state = 'done'), -(old.state = 'dead'), 0)
    ON CONFLICT (scope, endpoint, hour) DO UPDATE SET unfinished = unfinished + excluded.unfinished, done = done + excluded.done,
        dead = dead + excluded.dead;
    INSERT INTO tower_webhook_inbox_counts VALUES (new.scope, coalesce(new.endpoint, ''), new.received_at / 3600000,
        (new.state IN ('pending', 'running')), (new.state = 'done'), (new.state = 'dead'), 0)
    ON CONFLICT (scope, endpoint, hour) DO UPDATE SET unfinished = unfinished + excluded.unfinished, done = done + excluded.done,
        dead = dead + excluded.dead;
END;
CREATE TRIGGER IF NOT EXISTS tower_webhook_inbox_deleted AFTER DELETE ON tower_webhook_inbox BEGIN
    INSERT INTO tower_webhook_inbox_counts VALUES (old.scope, coalesce(old.endpoint, ''), old.received_at / 3600000,
        -(old.state IN ('pending', 'running')), -(old.state = 'done'), -(old.state = 'dead'), old.state = 'done')
    ON CONFLICT (scope, endpoint, hour) DO UPDATE SET unfinished = unfinished + excluded.unfinished, done = done + excluded.done,
        dead = dead + excluded.dead, purged = purged + excluded.purged;
END;
DELETE FROM tower_webhook_inbox_counts;
INSERT INTO tower_webhook_inbox_counts
SELECT scope, coalesce(endpoint, ''), received_at / 3600000, sum(state IN ('pending', 'running')), sum(state = 'done'), sum(state = 'dead'), 0
FROM tower_webhook_inbox GROUP BY 1, 2, 3;

INSERT INTO tower_webhook_format AS format (name, version) VALUES ('inbox_current', 2)
    ON CONFLICT (name) DO UPDATE SET version = 2 WHERE format.version < 2;
