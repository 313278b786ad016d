-- Each upload keeps its own readings. The uploaded rows of `readings` are these, merged in the order of the uploads.

ALTER TABLE uploads RENAME TO old_uploads;

CREATE TABLE uploads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    files TEXT NOT NULL,                -- the digest of each; none for the readings that schema 1 stored
    options TEXT,                       -- the keywords that they were read with
    received REAL,                      -- NULL if schema 1 or 2 stored it
    names TEXT NOT NULL DEFAULT '[]',   -- of the files
    notes TEXT NOT NULL DEFAULT '[]'    -- the reader's, each as `Message.to_document` writes it
);
CREATE INDEX uploads_by_house ON uploads (house, id);

CREATE TABLE upload_readings (
    upload INTEGER NOT NULL REFERENCES uploads ON DELETE CASCADE,
    time INTEGER NOT NULL,              -- this column and the following are as in readings
    wall_clock INTEGER NOT NULL,
    utc_offset INTEGER NOT NULL,
    fields TEXT NOT NULL,
    PRIMARY KEY (upload, time, wall_clock)
) WITHOUT ROWID;

-- Schema 2 recorded each upload's time span and the values that it overwrote, but not which readings were its own.
-- It gets every uploaded reading in its span, so a reading in several spans stays until all of them are removed.

CREATE TEMP TABLE spans AS
SELECT id + (SELECT max(id) FROM houses) AS upload, house, files, options, first, last, replaced FROM old_uploads;

CREATE TEMP TABLE overwritten AS
SELECT upload, house, CAST(entry.key AS INTEGER) AS time, entry.key NOT LIKE '%Z' AS wall_clock,
    field.key AS name, field.value AS value
FROM spans, json_each(replaced) AS entry, json_each(entry.value) AS field;
CREATE INDEX temp.overwritten_by_time ON overwritten (house, time, wall_clock);

-- The readings that no recorded upload accounts for become the house's first upload.
INSERT INTO spans (upload, house, files, first, last)
SELECT house, house, '[]', min(time), max(time) FROM (
    SELECT house, time FROM readings WHERE uploaded
        AND NOT EXISTS (SELECT 1 FROM spans WHERE house = readings.house AND time BETWEEN first AND last)
    UNION ALL
    SELECT house, time FROM overwritten WHERE NOT EXISTS
        (SELECT 1 FROM spans WHERE house = overwritten.house AND upload < overwritten.upload AND time BETWEEN first AND last)
) GROUP BY house;

INSERT INTO uploads (id, house, files, options) SELECT upload, house, files, options FROM spans;

-- An upload's value is the one that the next upload overwrote, or else the stored one.
INSERT INTO upload_readings
SELECT spans.upload, time, wall_clock, utc_offset, json_patch(fields, (
    SELECT json_group_object(name, value) FROM (
        SELECT name, value, min(upload) FROM overwritten
        WHERE house = readings.house AND time = readings.time AND wall_clock = readings.wall_clock AND upload > spans.upload
        GROUP BY name
    )
))
FROM spans JOIN readings ON readings.house = spans.house AND time BETWEEN first AND last AND uploaded;

DELETE FROM uploads WHERE NOT EXISTS (SELECT 1 FROM upload_readings WHERE upload = uploads.id);

DROP TABLE overwritten;
DROP TABLE spans;
DROP TABLE old_uploads;
