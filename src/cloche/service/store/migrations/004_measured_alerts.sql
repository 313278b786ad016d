-- The latest value of each field of the live readings, as it was sent. `Sensor` describes the columns.
CREATE TABLE sensors (
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    field TEXT NOT NULL,
    sender_id TEXT NOT NULL,
    value REAL,
    time REAL NOT NULL,
    received_at REAL NOT NULL,
    last_value REAL NOT NULL,
    last_time REAL NOT NULL,
    last_received_at REAL NOT NULL,
    live_since REAL NOT NULL,
    changed_at REAL NOT NULL,
    longest_constant_s REAL NOT NULL,
    reading_count INTEGER NOT NULL,
    mean REAL NOT NULL,
    max_mean REAL,
    PRIMARY KEY (house, field, sender_id)
) WITHOUT ROWID;

-- Fill it from the two days of readings before each house's last post, so that silence after the upgrade is noticed.
INSERT INTO sensors
SELECT house, field, '', value, time, min(time, heard), value, time, min(time, heard), heard, heard, 0, reading_count,
    mean, mean
FROM (
    -- With max(), SQLite takes the other columns from the row that has the maximum.
    SELECT house, heard, item.key AS field, item.value AS value, count(*) AS reading_count, avg(item.value) AS mean,
        max(readings.time) / 1e6 AS time
    FROM houses JOIN readings ON house = houses.id, json_each(readings.fields) AS item
    WHERE NOT uploaded AND readings.time BETWEEN (heard - 172800) * 1e6 AND (heard + 86400) * 1e6
    GROUP BY house, item.key
);

ALTER TABLE episodes ADD COLUMN alerted REAL NOT NULL DEFAULT 0;              -- when its last alert was raised
ALTER TABLE episodes ADD COLUMN severity INTEGER NOT NULL DEFAULT 0;          -- a higher one raises a new alert
ALTER TABLE episodes ADD COLUMN frost_announced INTEGER NOT NULL DEFAULT 0;
ALTER TABLE episodes ADD COLUMN reminder_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE episodes ADD COLUMN alert TEXT;                                   -- its last alert, for new destinations

UPDATE episodes SET alerted = opened, alert = json_object(
    'episode', episodes.id, 'house', houses.name, 'kind', kind, 'state', 'alert', 'risk', NULL,
    'time', strftime('%Y-%m-%dT%H:%M:%S+00:00', opened, 'unixepoch'), 'title', houses.name || ': ' || kind,
    'message', message
) FROM houses WHERE houses.id = episodes.house;

-- The destinations for which every open episode has been queued, as in outbox.channel.
CREATE TABLE channels (
    channel TEXT PRIMARY KEY
) WITHOUT ROWID;

CREATE TABLE plans (
    house INTEGER PRIMARY KEY REFERENCES houses ON DELETE CASCADE,
    rows TEXT NOT NULL,     -- [[time, {lever: value}], ...]
    changes TEXT NOT NULL   -- the edits that the rows were resolved from
);

-- The result of each house's last advice job.
CREATE TABLE advice (
    house INTEGER PRIMARY KEY REFERENCES houses ON DELETE CASCADE,
    run TEXT NOT NULL,
    document TEXT,          -- as the HTTP API gives it; NULL if the job failed
    plan_csv BLOB
);

-- Counts the deletions of a house's readings, and the changes to those over an hour older than its last. While it stays
-- the same, a forecast worker reuses the rows that it has parsed (`ReadingCache`).
ALTER TABLE houses ADD COLUMN edit_count INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER count_deleted_reading AFTER DELETE ON readings BEGIN
    UPDATE houses SET edit_count = edit_count + 1 WHERE id = old.house;
END;

CREATE TRIGGER count_changed_reading AFTER UPDATE ON readings
WHEN old.time < (SELECT max(time) FROM readings WHERE house = old.house) - 3600000000 BEGIN
    UPDATE houses SET edit_count = edit_count + 1 WHERE id = old.house;
END;
