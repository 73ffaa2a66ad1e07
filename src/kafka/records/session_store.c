/*
 * session_store.c
 *	  The partitions of each fetch session, within a bound on memory.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/memutils.h"

#include "kafka/process/settings.h"
#include "kafka/records/session_store.h"
#include "kafka/records/topic_access.h"

/* Together, sessions may hold this part of kafka_max_buffer_size. */
#define SHARE_OF_BUFFERS 16

/* One that has not been used for this long gives way to any other, as in Kafka. */
#define STALE_MS ((Millis) 2 * 60 * 1000)

static dlist_head sessions = DLIST_STATIC_INIT(sessions);
static Size		  total_bytes;

static int
compare_wanted_topics(const void *a, const void *b)
{
	const FetchTopic *left = a;
	const FetchTopic *right = b;

	return compare_names_or_uuids(left->name, left->id, right->name, right->id);
}

static int
compare_topics(const void *a, const void *b)
{
	const SessionTopic *left = a;
	const SessionTopic *right = b;

	return compare_names_or_uuids(left->name, left->id, right->name, right->id);
}

static int
compare_partitions(const void *a, const void *b)
{
	int32 left = ((const SessionPartition *) a)->wanted.index;
	int32 right = ((const SessionPartition *) b)->wanted.index;

	return (left > right) - (left < right);
}

SessionTopic *
session_topic(const FetchSession *session, const char *name, KafkaUuid id)
{
	return bsearch(&(SessionTopic){unconstify(char *, name), id}, session->topics, session->ntopics,
				   sizeof(SessionTopic), compare_topics);
}

SessionPartition *
session_partition(const SessionTopic *topic, int index)
{
	return bsearch(&(SessionPartition){{index}}, topic->partitions, topic->npartitions,
				   sizeof(SessionPartition), compare_partitions);
}

/* Takes the partitions of a run of entries for one topic.  Returns false if a new one repeats. */
static bool
put_partitions(SessionTopic *topic, const FetchTopic *first, const FetchTopic *end)
{
	int count = topic->npartitions;
	int most = count;

	for (const FetchTopic *in = first; in < end; in++)
		most += in->partitions.count;
	for (const FetchTopic *in = first; in < end; in++)
		wire_foreach (FetchPartition, wanted, in->partitions)
		{
			SessionPartition *known = session_partition(topic, wanted->index);

			if (known == NULL && count == topic->npartitions)
				topic->partitions = repalloc(topic->partitions, most * sizeof(SessionPartition));
			if (known == NULL)
				topic->partitions[count++] = (SessionPartition){*wanted, -1, -1};
			else
				known->wanted = *wanted;
		}
	topic->idle = false;
	if (count == topic->npartitions)
		return true;
	topic->npartitions = count;
	qsort(topic->partitions, count, sizeof(SessionPartition), compare_partitions);
	for (int p = 1; p < count; p++)
		if (topic->partitions[p - 1].wanted.index == topic->partitions[p].wanted.index)
			return false;
	return true;
}

/* Java names a topic again wherever its partitions are apart, so we sort them together. */
static bool
put_topics(FetchSession *session, const FetchRequest *body)
{
	Size		size = body->topics.count * sizeof(FetchTopic);
	FetchTopic *first = memcpy(palloc(size), body->topics.items, size);
	FetchTopic *last = first + body->topics.count;
	int			count = session->ntopics;

	qsort(first, body->topics.count, sizeof(FetchTopic), compare_wanted_topics);
	for (FetchTopic *end = first; first < last; first = end)
	{
		SessionTopic *topic = session_topic(session, first->name, first->id);

		while (end < last && compare_wanted_topics(first, end) == 0)
			end++;
		if (topic == NULL)
		{
			if (count == session->ntopics)
				session->topics =
					repalloc(session->topics, (count + (last - first)) * sizeof(SessionTopic));
			topic = &session->topics[count++];
			*topic = (SessionTopic){first->name ? MemoryContextStrdup(session->context, first->name)
												: NULL,
									first->id, MemoryContextAlloc(session->context, 0)};
		}
		if (!put_partitions(topic, first, end))
			return false;
	}
	if (count == session->ntopics)
		return true;
	session->topics = repalloc(session->topics, count * sizeof(SessionTopic));
	session->ntopics = count;
	qsort(session->topics, count, sizeof(SessionTopic), compare_topics);
	return true;
}

static void
mark_forgotten(FetchSession *session, const FetchRequest *body)
{
	wire_foreach (ForgottenTopic, in, body->forgotten)
	{
		SessionTopic *topic = session_topic(session, in->name, in->id);

		for (int i = 0; topic != NULL && i < in->partitions.count; i++)
		{
			SessionPartition *known = session_partition(topic, in->partitions.items[i].value);

			if (known != NULL)
				known->forgotten = true;
		}
	}
}

/* Returns how many topics and partitions are left. */
static int
remove_forgotten(FetchSession *session)
{
	int topics = 0;
	int partitions = 0;

	for (SessionTopic *topic = session->topics; topic < session->topics + session->ntopics; topic++)
	{
		int kept = 0;

		for (int p = 0; p < topic->npartitions; p++)
			if (!topic->partitions[p].forgotten)
				topic->partitions[kept++] = topic->partitions[p];
		topic->npartitions = kept;
		partitions += kept;
		if (kept > 0)
		{
			session->topics[topics++] = *topic;
			continue;
		}
		pfree(topic->partitions);
		if (topic->name != NULL)
			pfree(topic->name);
	}
	session->ntopics = topics;
	return topics + partitions;
}

/* Sessions of like size do not evict each other, or they would do so in turn for ever. */
static FetchSession *
choose_victim(const FetchSession *needy)
{
	FetchSession *largest = NULL;
	dlist_iter	  iter;

	dlist_foreach (iter, &sessions)
	{
		FetchSession *session = dlist_container(FetchSession, node, iter.cur);

		if (needy->used_at - session->used_at > STALE_MS)
			return session;
		if (session->bytes > (largest != NULL ? largest->bytes : 2 * needy->bytes))
			largest = session;
	}
	return largest;
}

static bool
make_room(FetchSession *session)
{
	Size limit = (Size) kafka_settings.max_buffer_megabytes * 1024 * 1024 / SHARE_OF_BUFFERS;

	total_bytes -= session->bytes;
	session->bytes = MemoryContextMemAllocated(session->context, false);
	total_bytes += session->bytes;
	while (total_bytes > limit)
	{
		FetchSession *victim = choose_victim(session);

		if (victim == NULL)
			return false;
		session_close(victim);
	}
	return true;
}

bool
session_update(FetchSession *session, const FetchRequest *body)
{
	bool fits = true;

	session->used_at = clock_now();
	if (body->topics.count > 0)
		fits = put_topics(session, body);
	if (fits && body->session_epoch != FETCH_EPOCH_OPEN)
		mark_forgotten(session, body);

	/* A session may ask no more of the listener than one request could. */
	if (fits && body->topics.count + body->forgotten.count > 0)
		fits = remove_forgotten(session) <= MAX_WIRE_ELEMENTS;
	if (fits && make_room(session))
		return true;
	session_close(session);
	return false;
}

/* This also runs when the connection's memory is freed. */
static void
unlist_session(void *argument)
{
	FetchSession *session = argument;

	dlist_delete(&session->node);
	total_bytes -= session->bytes;
	session->connection->fetches.session = NULL;
}

FetchSession *
session_open(Connection *connection, const FetchRequest *body, bool by_id)
{
	MemoryContext context;
	FetchSession *session;

	if (connection->fetches.session != NULL)
		session_close(connection->fetches.session);
	context =
		AllocSetContextCreate(connection->context, "Kafka fetch session", ALLOCSET_SMALL_SIZES);
	session = MemoryContextAlloc(context, sizeof(FetchSession));
	*session =
		(FetchSession){.id = (int32) pg_prng_uint64_range(&pg_global_prng_state, 1, PG_INT32_MAX),
					   .by_id = by_id,
					   .topics = MemoryContextAlloc(context, 0),
					   .connection = connection,
					   .context = context,
					   .on_delete = {unlist_session, session}};
	MemoryContextRegisterResetCallback(context, &session->on_delete);
	dlist_push_tail(&sessions, &session->node);
	connection->fetches.session = session;
	return session_update(session, body) ? session : NULL;
}

void
session_close(FetchSession *session)
{
	MemoryContextDelete(session->context);
}

void
session_forget_answers(FetchSession *session)
{
	for (SessionTopic *topic = session->topics; topic < session->topics + session->ntopics; topic++)
	{
		topic->idle = false;
		for (int p = 0; p < topic->npartitions; p++)
			topic->partitions[p].high_watermark = -1;
	}
}
