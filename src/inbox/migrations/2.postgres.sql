-- tower-webhook, the inbox in Postgres, from stored format 1 to 2. Releases that read format 1 can still use it.
-- The columns come first, so that a role which does not own the tables fails before it has made any of its own.
ALTER TABLE tower_webhook_inbox
    ADD COLUMN IF NOT EXISTS endpoint text,
    ADD COLUMN IF NOT EXISTS request_id bigint,
    ADD COLUMN IF NOT EXISTS order_key bigint,
    ADD COLUMN IF NOT EXISTS free_tries bigint,
    ADD COLUMN IF NOT EXISTS remark text;

ALTER TABLE tower_webhook_inbox_attempts
    ADD COLUMN IF NOT EXISTS status bigint,
    ADD COLUMN IF NOT EXISTS answer bytea,
    ADD COLUMN IF NOT EXISTS duration bigint,
    ADD COLUMN IF NOT EXISTS repeats bigint;

CREATE TABLE IF NOT EXISTS tower_webhook_inbox_scopes (
    scope      text   PRIMARY KEY,
    scheme     text   NOT NULL,
    sender     text   NOT NULL,
    target     text   NOT NULL,
    secrets    text   NOT NULL,
    process    text   NOT NULL,
    expires_at bigint NOT NULL,
    has_worker bigint NOT NULL DEFAULT 0,
    endpoint   text   NOT NULL DEFAULT '',
    alias      text   NOT NULL DEFAULT ''
);
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_queues (
    scope           text   PRIMARY KEY,
    paused_at       bigint,
    rate_used_until bigint NOT NULL DEFAULT 0,
    gate            text,
    gate_since      bigint
);
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_rejected (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    scope       text   NOT NULL,
    received_at bigint NOT NULL,
    code        text   NOT NULL,
    size        bigint NOT NULL,
    head        text   NOT NULL,
    body        bytea  NOT NULL
);
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_counts (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    scope      text   NOT NULL,
    endpoint   text   NOT NULL,
    hour       bigint NOT NULL,
    unfinished bigint NOT NULL,
    done       bigint NOT NULL,
    dead       bigint NOT NULL,
    purged     bigint NOT NULL
);
CREATE TABLE IF NOT EXISTS tower_webhook_inbox_alerts (
    scope   text   NOT NULL,
    kind    text   NOT NULL,
    due_at  bigint,
    details text   NOT NULL,
    PRIMARY KEY (scope, kind)
);
-- Each role may do with the new tables what it may do with the events.
DO $$
DECLARE granted record;
BEGIN
    FOR granted IN
        SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'tower_webhook_inbox'::regclass AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
    LOOP
        EXECUTE format('GRANT %s ON tower_webhook_inbox_scopes, tower_webhook_inbox_queues, tower_webhook_inbox_rejected,
            tower_webhook_inbox_counts, tower_webhook_inbox_alerts TO %s', granted.privilege_type, granted.grantee);
    END LOOP;
END $$;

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
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_by_state ON tower_webhook_inbox ((state || ' ' || scope) COLLATE "C", received_at, id);

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_by_type ON tower_webhook_inbox (substr(event_type, 1, 200) COLLATE "C", received_at, id)
    WHERE event_type IS NOT NULL;

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_by_tenant ON tower_webhook_inbox (substr(tenant, 1, 200) COLLATE "C", received_at, id)
    WHERE tenant IS NOT NULL;

-- Keys are random, so in one sorted list each new event would change another page. In sections of 4,096 events, the
-- new ones share a few pages. A search looks into each section.
CREATE INDEX IF NOT EXISTS tower_webhook_inbox_by_key ON tower_webhook_inbox ((id / 4096), substr(dedup_key, 1, 200) COLLATE "C")
    WHERE dedup_key IS NOT NULL;

CREATE INDEX IF NOT EXISTS tower_webhook_inbox_deaths ON tower_webhook_inbox (scope, due_at) WHERE state = 'dead';

-- Triggers keep the counts, so that those stay right whichever release writes. A write only adds rows, and so waits for no
-- other. Now and then it also sums up the rows of each hour.
CREATE OR REPLACE FUNCTION tower_webhook_inbox_count() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    -- The writer's own search path may lead to another inbox. This one lasts until the function returns.
    PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);
    IF TG_OP = 'INSERT' THEN
        INSERT INTO tower_webhook_inbox_counts (scope, endpoint, hour, unfinished, done, dead, purged)
        SELECT scope, coalesce(endpoint, ''), received_at / 3600000, sum((state IN ('pending', 'running'))::int),
            sum((state = 'done')::int), sum((state = 'dead')::int), 0
        FROM new_rows GROUP BY 1, 2, 3;
    ELSIF TG_OP = 'UPDATE' THEN
        INSERT INTO tower_webhook_inbox_counts (scope, endpoint, hour, unfinished, done, dead, purged)
        SELECT * FROM (
            SELECT scope, coalesce(endpoint, ''), received_at / 3600000, sum(step * (state IN ('pending', 'running'))::int) AS unfinished,
                sum(step * (state = 'done')::int) AS done, sum(step * (state = 'dead')::int) AS dead, 0
            FROM (SELECT scope, endpoint, received_at, state, 1 AS step FROM new_rows
                UNION ALL SELECT scope, endpoint, received_at, state, -1 FROM old_rows) AS moved
            GROUP BY 1, 2, 3) AS change
        WHERE (unfinished, done, dead) <> (0, 0, 0);
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO tower_webhook_inbox_counts (scope, endpoint, hour, unfinished, done, dead, purged)
        SELECT scope, coalesce(endpoint, ''), received_at / 3600000, -sum((state IN ('pending', 'running'))::int),
            -sum((state = 'done')::int), -sum((state = 'dead')::int), sum((state = 'done')::int)
        FROM old_rows GROUP BY 1, 2, 3;
    ELSE
        DELETE FROM tower_webhook_inbox_counts;
    END IF;
    IF FOUND AND random() < 0.004 AND current_setting('transaction_isolation') = 'read committed' THEN
        WITH parts AS (
            DELETE FROM tower_webhook_inbox_counts WHERE id = ANY (ARRAY(
                SELECT id FROM tower_webhook_inbox_counts WHERE id = ANY (ARRAY(
                    SELECT unnest(array_agg(id)) FROM tower_webhook_inbox_counts GROUP BY scope, endpoint, hour HAVING count(*) > 1))
                FOR UPDATE SKIP LOCKED))
            RETURNING *)
        INSERT INTO tower_webhook_inbox_counts (scope, endpoint, hour, unfinished, done, dead, purged)
        SELECT scope, endpoint, hour, sum(unfinished), sum(done), sum(dead), sum(purged) FROM parts GROUP BY 1, 2, 3;
    END IF;
    RETURN NULL;
END $$;

DO $$ BEGIN IF NOT EXISTS (
    SELECT FROM pg_trigger WHERE tgrelid = 'tower_webhook_inbox'::regclass AND tgname = 'tower_webhook_inbox_inserted'
) THEN
    CREATE TRIGGER tower_webhook_inbox_inserted AFTER INSERT ON tower_webhook_inbox
        REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION tower_webhook_inbox_count();
    CREATE TRIGGER tower_webhook_inbox_updated AFTER UPDATE ON tower_webhook_inbox
        REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows EXECUTE FUNCTION tower_webhook_inbox_count();
    CREATE TRIGGER tower_webhook_inbox_deleted AFTER DELETE ON tower_webhook_inbox
        REFERENCING OLD TABLE AS old_rows EXECUTE FUNCTION tower_webhook_inbox_count();
    CREATE TRIGGER tower_webhook_inbox_truncated AFTER TRUNCATE ON tower_webhook_inbox EXECUTE FUNCTION tower_webhook_inbox_count();
END IF; END $$;

-- One statement sees one moment, so this adds exactly what the triggers have not counted, and needs no lock.
INSERT INTO tower_webhook_inbox_counts (scope, endpoint, hour, unfinished, done, dead, purged)
SELECT scope, endpoint, hour, sum(unfinished), sum(done), sum(dead), 0 FROM (
    SELECT scope, endpoint, hour, -unfinished AS unfinished, -done AS done, -dead AS dead FROM tower_webhook_inbox_counts
    UNION ALL SELECT scope, coalesce(endpoint, ''), received_at / 3600000, (state IN ('pending', 'running'))::int,
        (state = 'done')::int, (state = 'dead')::int FROM tower_webhook_inbox) AS difference
GROUP BY 1, 2, 3;

INSERT INTO tower_webhook_format AS format (name, version) VALUES ('inbox_current', 2)
    ON CONFLICT (name) DO UPDATE SET version = 2 WHERE format.version < 2;
