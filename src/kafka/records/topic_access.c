/*
 * topic_access.c
 *	  Topics as a Kafka client sees them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/snapmgr.h"

#include "kafka/process/lock_quota.h"
#include "kafka/records/topic_access.h"

static KafkaError
check_access(const Topic *topic, TopicAccess access)
{
	return topic_allows(topic, GetUserId(), access) ? KAFKA_OK : KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

KafkaError
find_topic(const char *name, TopicAccess access, Topic **topic)
{
	/* A topic's name is ASCII, so it needs no conversion. */
	*topic = topic_find(name);
	if (*topic == NULL)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	return check_access(*topic, access);
}

/*
 * The catalog's id finds the topic, but starts again with a new extension, so
 * the time of creation goes with it.  So does the system's identifier: a restore
 * or an upgrade starts the leader epoch again, and clients take a lower epoch only
 * with a new id.  The prefix keeps clear of the ids that Kafka reserves, and of
 * those whose text would start with a dash.
 */
typedef struct UuidParts
{
	char   prefix[4];
	uint32 id;
	uint64 origin;
} UuidParts;

KafkaUuid
topic_uuid(const Topic *topic)
{
	UuidParts parts = {{'p', 'g', 't', 'p'},
					   pg_hton32(topic->id),
					   pg_hton64(topic->created_at ^ GetSystemIdentifier())};
	KafkaUuid uuid;

	memcpy(&uuid, &parts, sizeof(uuid));
	return uuid;
}

KafkaError
find_topic_by_uuid(KafkaUuid uuid, TopicAccess access, Topic **topic)
{
	UuidParts parts;

	memcpy(&parts, &uuid, sizeof(parts));
	*topic = topic_find_by_id((int32) pg_ntoh32(parts.id));
	if (*topic != NULL && uuids_are_equal(topic_uuid(*topic), uuid))
		return check_access(*topic, access);
	*topic = NULL;
	return KAFKA_UNKNOWN_TOPIC_ID;
}

KafkaError
find_topic_by_name_or_uuid(const char *name, KafkaUuid uuid, TopicAccess access, Topic **topic)
{
	return name ? find_topic(name, access, topic) : find_topic_by_uuid(uuid, access, topic);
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
	return topic->layout.width;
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
