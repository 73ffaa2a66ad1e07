
-- A subscription that came from a dump, and waits for the restore to end; see restore_hold.h.
CREATE TABLE topics_data.restore_hold (
    group_id int PRIMARY KEY,
    objects bigint NOT NULL                     -- what count_late_objects() gave for the dump
);
