-- The library of 0.1.0 checks no version, and its locks on partitions are not ours.  So we
-- wait for every transaction that is using a topic, and keep new ones out until we commit.
-- Creating a C function first makes sure that this session has the new library.
CREATE FUNCTION topics_data.lock_all_topics() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_lock_all';
SELECT topics_data.lock_all_topics();
DROP FUNCTION topics_data.lock_all_topics();

