-- Times are Unix seconds, and documents are JSON, unless a comment says otherwise.

CREATE TABLE installation (
    id TEXT NOT NULL  -- tells two services apart on one MQTT broker
);
INSERT INTO installation VALUES (lower(hex(randomblob(6))));

CREATE TABLE houses (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL DEFAULT '{}',
    fields TEXT NOT NULL DEFAULT '[]',  -- the name of every field in its readings
    heard REAL,                         -- when HTTP or MQTT last brought something new
    utc_offset INTEGER                  -- the last one that its readings carried
);

CREATE TABLE readings (
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    time INTEGER NOT NULL,        -- microseconds since 1970: in UTC, or on the logger's clock where wall_clock is 1
    wall_clock INTEGER NOT NULL,
    uploaded INTEGER NOT NULL,    -- 1: from a file, already under cloche's names and units; 0: as it was sent
    utc_offset INTEGER NOT NULL,
    fields TEXT NOT NULL,
    PRIMARY KEY (house, time, wall_clock, uploaded)
) WITHOUT ROWID;

CREATE TABLE weather (
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    issued REAL NOT NULL,
    source TEXT NOT NULL,
    rows TEXT NOT NULL,           -- [[time, {column: value}], ...]
    PRIMARY KEY (house, issued)
);

-- The last word of any weather forecast on each moment. It stands in for outdoor sensors that a house lacks.
CREATE TABLE outdoors (
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    time INTEGER NOT NULL,
    issued REAL NOT NULL,
    fields TEXT NOT NULL,
    PRIMARY KEY (house, time)
) WITHOUT ROWID;

CREATE TABLE trainings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    finished REAL NOT NULL,
    log_end REAL NOT NULL,
    model TEXT NOT NULL,
    outcome TEXT NOT NULL,        -- first, changed, replaced or kept
    error_ratio REAL              -- the new model's error over the old one's, where they were compared
);
CREATE INDEX trainings_by_house ON trainings (house, id);

CREATE TABLE models (
    house INTEGER PRIMARY KEY REFERENCES houses ON DELETE CASCADE,
    remit TEXT NOT NULL,          -- what it was trained to do
    trained_to REAL NOT NULL,
    file BLOB NOT NULL            -- as `Model.save` writes it
);

CREATE TABLE latest (
    house INTEGER PRIMARY KEY REFERENCES houses ON DELETE CASCADE,
    status TEXT NOT NULL,
    outline TEXT,                 -- of the forecast, for lists of houses
    forecast TEXT                 -- as the HTTP API gives it
);

CREATE TABLE forecasts (
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    start INTEGER NOT NULL,
    wall_clock INTEGER NOT NULL,  -- as in readings
    scored INTEGER NOT NULL,      -- 0: not yet; 1: done; 2: never to be
    issued REAL NOT NULL,
    step INTEGER NOT NULL,
    model TEXT NOT NULL,
    used_weather INTEGER NOT NULL,
    targets TEXT NOT NULL,        -- {target: its last reading at the start}
    bands BLOB NOT NULL,          -- little-endian float32, shaped (step, target, [forecast, lower, upper])
    PRIMARY KEY (house, start)
);
CREATE INDEX forecasts_by_scored ON forecasts (house, scored, start);

-- Sums over scored forecasts, so that the record outlives their thinning.
CREATE TABLE scores (
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    day INTEGER NOT NULL,         -- of the forecast's start, since 1970
    target TEXT NOT NULL,
    lead_hours INTEGER NOT NULL,  -- the upper end of a band of leads
    points INTEGER NOT NULL,
    error REAL NOT NULL,
    persistence_error REAL NOT NULL,
    covered INTEGER NOT NULL,
    PRIMARY KEY (house, day, target, lead_hours)
) WITHOUT ROWID;

CREATE TABLE episodes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    kind TEXT NOT NULL,
    opened REAL NOT NULL,
    calm_since REAL,
    closed REAL,
    message TEXT NOT NULL
);
CREATE INDEX episodes_by_house ON episodes (house, id);
CREATE UNIQUE INDEX open_episodes ON episodes (house, kind) WHERE closed IS NULL;

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,        -- mqtt, or a digest of an Apprise URL: the URL itself is a secret
    created REAL NOT NULL,
    alert TEXT NOT NULL
);
