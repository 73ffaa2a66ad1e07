/*
 * stale_counts.c
 *	  The earlier partition counts that a client may still hash its keys over.
 *
 * A producer that learns of a grow has batches queued that were hashed the old
 * way, and its writes to the new partitions would overtake them.  So we show it
 * those partitions without a leader until such batches have stopped.  The README
 * says why this is done in Metadata and not with errors.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "admin/kafka_partitioner.h"
#include "kafka/records/stale_counts.h"
#include "kafka/server/connection.h"

/* A producer has emptied its queue once it has sent no stale batch for this long. */
#define QUIET_MS 500

/* One that names its partitions can look stale for ever, and its sends must not time out. */
#define MAX_HOLD_MS 20000

/* One connection's way through one topic's recent grows. */
typedef struct Hold
{
	int32  topic_id;
	int	   partitions; /* that have been given a leader */
	int	   width;	   /* the count that it was last told */
	Millis began_at;
	Millis quiet_since;
} Hold;

static bool
is_recent(const Resize *resize, TimestampTz now)
{
	return resize->resized_at > now - KAFKA_CLIENT_MEMORY;
}

bool
topic_was_just_resized(const Topic *topic)
{
	const Layout *layout = &topic->layout;

	return layout->nresizes > 0 &&
		   is_recent(&layout->resizes[layout->nresizes - 1], GetCurrentTimestamp());
}

/* Only a client that was there before a grow can be stale, but it may have connected again since. */
static List *
counts_from(const Topic *topic, Millis connected_at, int least)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz there_since =
		Min(now - (clock_now() - connected_at) * 1000, kafka_producers_of(topic).first_seen_at);
	List *counts = NIL;
	int	  width = topic->layout.resizes[0].from_partitions;

	for (int epoch = 0; epoch < topic->layout.nresizes; epoch++)
	{
		const Resize *resize = &topic->layout.resizes[epoch];

		if (resize->to_partitions > width && width >= least && resize->preserve_order &&
			is_recent(resize, now) && there_since < resize->resized_at)
			counts = lappend_int(counts, width);
		width = Max(width, resize->to_partitions);
	}
	return counts;
}

List *
stale_counts(const Topic *topic, const ResizeNews *news)
{
	int told = 0;

	if (!topic_was_just_resized(topic))
		return NIL;
	for (int i = 0; i < MAX_TOPICS_IN_NEWS; i++)
		if (news->topics[i].topic_id == topic->id)
			told = Max(told, news->topics[i].partitions);
	return told == topic->layout.width ? NIL : counts_from(topic, news->connected_at, told);
}

/* Also restarts the quiet time of each topic that has had stale batches since the last call. */
static Hold *
find_hold(Connection *connection, int32 topic_id)
{
	Hold	 *found = NULL;
	ListCell *cell;

	foreach (cell, connection->holds)
	{
		Hold *hold = lfirst(cell);

		if (connection->stale_topics & topic_bit(hold->topic_id))
			hold->quiet_since = clock_now();
		if (hold->topic_id == topic_id)
			found = hold;
	}
	connection->stale_topics = 0;
	return found;
}

static Hold *
add_hold(Connection *connection, int32 topic_id)
{
	MemoryContext caller = MemoryContextSwitchTo(connection->context);
	Hold		 *hold = palloc0(sizeof(Hold));

	hold->topic_id = topic_id;
	connection->holds = lappend(connection->holds, hold);
	MemoryContextSwitchTo(caller);
	return hold;
}

static void
release(Connection *connection, Hold *hold, int partitions)
{
	ResizeNews *news = &connection->news;

	hold->partitions = partitions;
	hold->began_at = hold->quiet_since = clock_now();
	memmove(&news->topics[1], &news->topics[0], sizeof(news->topics) - sizeof(news->topics[0]));
	news->topics[0].topic_id = hold->topic_id;
	news->topics[0].partitions = partitions;
}

int
partitions_with_leader(Request *request, const Topic *topic, bool listing)
{
	Connection *connection = request->connection;
	int			width = topic->layout.width;
	Millis		now = clock_now();
	Hold	   *hold;
	List	   *counts;

	if (!topic_was_just_resized(topic))
		return width;

	/* A worker repeats what the listener has just decided. */
	if (connection == NULL)
	{
		counts = stale_counts(topic, &request->news);
		return counts == NIL ? width : linitial_int(counts);
	}

	/* Tools that list the cluster ask only once, and have nothing queued. */
	if (listing && !connection->has_produced)
		return width;

	hold = find_hold(connection, topic->id);
	counts = counts_from(topic, connection->news.connected_at, hold != NULL ? hold->partitions : 0);
	if (counts == NIL)
		return width;
	if (hold == NULL)
		hold = add_hold(connection, topic->id);
	if (hold->width != width)
	{
		hold->width = width;
		hold->began_at = hold->quiet_since = now;
	}
	if (now < hold->quiet_since + QUIET_MS && now < hold->began_at + MAX_HOLD_MS)
		return linitial_int(counts);

	/* The partitions that open now can have batches queued from before the next grow. */
	release(connection, hold, list_length(counts) > 1 ? lsecond_int(counts) : width);
	return hold->partitions;
}
