-- One row for each change to a key, kept until compaction finds it superseded.
-- Keys are indexed in memory only, so a commit writes the last pages and no others.
CREATE TABLE log (
    id       INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL,
    sequence INTEGER NOT NULL, -- order within the revision
    key      BLOB    NOT NULL,
    created  INTEGER NOT NULL,
    version  INTEGER NOT NULL,
    lease    INTEGER NOT NULL, -- as in etcd; 0 is none
    checksum INTEGER NOT NULL, -- CRC-32 of every other column but the id
    value    BLOB              -- NULL records a deletion
) STRICT;
CREATE UNIQUE INDEX log_by_revision ON log (revision, sequence);

-- A lease starts its time afresh when the store is opened.
CREATE TABLE lease (
    id      INTEGER PRIMARY KEY,
    seconds INTEGER NOT NULL,
    inverse INTEGER NOT NULL CHECK (inverse = ~((id | seconds) - (id & seconds))) -- exposes damage
) STRICT;

-- One row. It also keeps the store's revision from falling when the log is empty.
CREATE TABLE compaction (
    revision INTEGER NOT NULL,
    inverse  INTEGER NOT NULL CHECK (inverse = ~revision) -- exposes damage
) STRICT;
INSERT INTO compaction VALUES (0, ~0);
