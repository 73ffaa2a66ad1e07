/*
 * topic_access.c
 *	  Topics as a Kafka client sees them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "kafka/process/lock_quota.h"
#include "kafka/records/topic_access.h"
#include "meta/tables.h"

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
 * An id is the same on every node, so it is made of a hash of the name and of the
 * time of creation.  The controller's system identifier goes with that: a restore
 * or an upgrade starts the leader epoch again, and clients take a lower epoch only
 * with a new id.  The first byte keeps clear of the ids that Kafka reserves, and
 * of those whose text would start with a dash.
 */
typedef struct UuidParts
{
	uint64 name;
	uint64 origin;
} UuidParts;

typedef struct NamedTopic
{
	uint64 name;
	int32  id;
} NamedTopic;

static uint64
name_part(const char *name)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) name, (int) strlen(name), 0);

	return pg_hton64((uint64) 'p' << 56 | hash >> 8);
}

KafkaUuid
topic_uuid(const Topic *topic)
{
	UuidParts parts = {name_part(topic->name), pg_hton64(topic->created_at ^ cluster_system_id())};
	KafkaUuid uuid;

	memcpy(&uuid, &parts, sizeof(uuid));
	return uuid;
}

static HTAB *named_topics;

static void
note_name(HeapTuple row, TupleDesc desc, void *unused)
{
	bool		isnull;
	uint64		name = name_part(SPI_getvalue(row, desc, 1));
	NamedTopic *entry = hash_search(named_topics, &name, HASH_ENTER, NULL);

	entry->id = DatumGetInt32(heap_getattr(row, 2, desc, &isnull));
}

static Topic *
look_up_uuid(KafkaUuid uuid)
{
	const NamedTopic *entry =
		named_topics ? hash_search(named_topics, &uuid, HASH_FIND, NULL) : NULL;
	Topic *topic = entry != NULL ? topic_find_by_id(entry->id) : NULL;

	return topic != NULL && uuids_are_equal(topic_uuid(topic), uuid) ? topic : NULL;
}

/* Unknown ids cost one reading of the names for each change of the catalogs, however many they are. */
static void
refresh_names(void)
{
	static uint64 found_at;
	uint64		  changes = catalog_changes;

	/* This reads the controller's system identifier again. */
	node_status(CONTROLLER_NODE);
	if (found_at == changes)
		return;
	hash_destroy(named_topics);
	named_topics = NULL;
	named_topics =
		hash_create("pg_topics Kafka ids", 64,
					&(HASHCTL){.keysize = sizeof(uint64), .entrysize = sizeof(NamedTopic)},
					HASH_ELEM | HASH_BLOBS);
	catalog_query("SELECT name, id FROM topics_data.topic", NULL, 0, note_name, NULL);
	found_at = changes;
}

KafkaError
find_topic_by_uuid(KafkaUuid uuid, TopicAccess access, Topic **topic)
{
	if ((*topic = look_up_uuid(uuid)) == NULL)
	{
		refresh_names();
		*topic = look_up_uuid(uuid);
	}
	return *topic != NULL ? check_access(*topic, access) : KAFKA_UNKNOWN_TOPIC_ID;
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
local_timeline(void)
{
	static int32 timeline;

	if (timeline == 0)
		timeline = (int32) GetWALInsertionTimeLine();
	return timeline;
}

KafkaError
check_partition(const Topic *topic, int partition, int32 believed_epoch)
{
	int32 epoch;

	if (!partition_exists(topic, partition))
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (!layout_owns(&topic->layout, partition))
		return KAFKA_NOT_LEADER_OR_FOLLOWER;
	epoch = leader_epoch(topic, partition);
	if (believed_epoch < 0 || believed_epoch == epoch)
		return KAFKA_OK;
	return believed_epoch < epoch ? KAFKA_FENCED_LEADER_EPOCH : KAFKA_UNKNOWN_LEADER_EPOCH;
}

static bool
have_same_owners(const Layout *a, const Layout *b)
{
	if (a->owners == NULL || b->owners == NULL)
		return a->owners == b->owners;
	return memcmp(a->owners, b->owners, a->width * sizeof(int64)) == 0;
}

bool
hold_placement(const Topic *topic)
{
	if (likely(!topic_is_distributed(topic)))
		return true;
	if (!object_lock(LOCK_PLACEMENT, topic->id, 0, ShareLock, false))
		return false;
	AcceptInvalidationMessages();
	return have_same_owners(&topic->layout, &topic_latest(topic)->layout);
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
	 * If the snapshot is older than the topic, some of its partitions or a move,
	 * try again with a new one.
	 */
	if ((*reader)->layout->nsegments == 0 || (*reader)->layout->width != topic->layout.width ||
		!have_same_owners((*reader)->layout, &topic->layout))
	{
		reader_close(*reader);
		return KAFKA_BUSY;
	}
	return KAFKA_OK;
}
