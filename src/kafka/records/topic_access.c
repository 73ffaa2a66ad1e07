/*
 * topic_access.c
 *	  Topics as a Kafka client sees them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "kafka/process/lock_quota.h"
#include "kafka/records/topic_access.h"

KafkaError
find_topic(const char *name, TopicAccess access, Topic **topic)
{
	/* A topic's name is ASCII, so it needs no conversion. */
	*topic = topic_find(name);
	if (*topic == NULL)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	return topic_allows(*topic, GetUserId(), access) ? KAFKA_OK : KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

KafkaError
lock_topic(Topic **topic, LOCKMODE mode)
{
	int32 id = (*topic)->id;

	lock_quota_charge_topic(id);
	*topic = topic_lock(*topic, mode, false);
	if (*topic != NULL)
		return KAFKA_OK;
	return topic_find_by_id(id) != NULL ? KAFKA_BUSY : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

int
advertised_partitions(const Topic *topic)
{
	const Layout *layout = &topic->layout;
	const int64	 *ends = layout_active_segment(layout)->start_offsets;
	int			  count = layout->width;

	while (count > layout->partitions && layout->start_offsets[count - 1] >= ends[count - 1])
		count--;
	return count;
}

int32
leader_epoch(void)
{
	static int32 timeline;

	if (timeline == 0)
		timeline = (int32) GetWALInsertionTimeLine();
	return timeline;
}

KafkaError
check_partition(const Topic *topic, int partition, int32 believed_epoch)
{
	if (partition < 0 || partition >= topic->layout.width)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (believed_epoch < 0 || believed_epoch == leader_epoch())
		return KAFKA_OK;
	return believed_epoch < leader_epoch() ? KAFKA_FENCED_LEADER_EPOCH : KAFKA_UNKNOWN_LEADER_EPOCH;
}

KafkaError
open_reader(const char *name, Reader **reader)
{
	Topic	  *topic;
	KafkaError error = find_topic(name, TOPIC_DESCRIBE, &topic);

	if (error == KAFKA_OK)
		error = lock_topic(&topic, AccessShareLock);
	if (error != KAFKA_OK)
		return error;
	*reader = reader_open(topic, GetActiveSnapshot());

	/*
	 * If the snapshot is older than the topic or some of its partitions, try
	 * again with a new one.
	 */
	if ((*reader)->layout->nsegments == 0 || (*reader)->layout->width != topic->layout.width)
	{
		reader_close(*reader);
		return KAFKA_BUSY;
	}
	return KAFKA_OK;
}
