
DROP FUNCTION topics_data.old_topic_status(int);
DROP FUNCTION topics_data.old_partition_status(int);
DROP FUNCTION topics_data.old_lag_status(int);
DROP FUNCTION topics_data.old_lane_status(int);
