-- From this version on, readings.wall_clock may also be 2: the second pass of the hour that autumn repeats.

-- What it takes to undo an upload, should its files come again with other choices.
CREATE TABLE uploads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    house INTEGER NOT NULL REFERENCES houses ON DELETE CASCADE,
    files TEXT NOT NULL,     -- the digest of each
    options TEXT NOT NULL,   -- the keywords that they were read with
    first INTEGER NOT NULL,  -- the times of its first and last readings, as in readings
    last INTEGER NOT NULL,
    replaced TEXT NOT NULL,  -- {time, with Z if in UTC: {field: the value that it had before}}
    UNIQUE (house, files)
);
