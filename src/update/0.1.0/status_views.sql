-- These have new columns.  Views use them, so they can be dropped only once those are replaced.
ALTER FUNCTION topics_data.topic_status(int) RENAME TO old_topic_status;
ALTER FUNCTION topics_data.partition_status(int) RENAME TO old_partition_status;
ALTER FUNCTION topics_data.lag_status(int) RENAME TO old_lag_status;
ALTER FUNCTION topics_data.lane_status(int) RENAME TO old_lane_status;

