/*
 * fetch_session.c
 *	  Fetch sessions, in which requests and responses hold only what has changed.
 *
 * A session belongs to its connection, and so to one role.  A client whose
 * session is gone, or who got none, names all its partitions again.
 *
 * A topic is idle once its client knows all that there is to know of it.  Fetch
 * does not look at it again until it has a commit or the catalogs change.
 */
#include "postgres.h"

#include "storage/sinval.h"

#include "kafka/records/fetch_session.h"
#include "kafka/records/session_store.h"
#include "read/wakeup.h"

#define FIRST_VERSION_WITH_IDS 13

static bool
is_incremental(const FetchRequest *body)
{
	return body->session_epoch != FETCH_EPOCH_OPEN && body->session_epoch != FETCH_EPOCH_NONE;
}

static int32
epoch_after(int32 epoch)
{
	return epoch % PG_INT32_MAX + 1;
}

static KafkaError
check_session(const Request *request, FetchSession *session)
{
	const FetchRequest *body = request->body;

	if (session == NULL || session->id != body->session_id)
		return KAFKA_FETCH_SESSION_ID_NOT_FOUND;

	/* The response was thrown away for lack of room, so the client has not had its news. */
	if (request->connection->first_needs_room && body->session_epoch == session->answered_epoch)
	{
		session->answered_epoch--;
		session_forget_answers(session);
	}
	if (body->session_epoch != epoch_after(session->answered_epoch))
		return KAFKA_INVALID_FETCH_SESSION_EPOCH;
	if (session->by_id != (request->header.version >= FIRST_VERSION_WITH_IDS))
		return KAFKA_FETCH_SESSION_TOPIC_ID_ERROR;
	return KAFKA_OK;
}

static bool
do_nothing(void *unused)
{
	return true;
}

/*
 * A change to a topic's layout or to privileges sends an invalidation, and a
 * transaction takes those in as it starts.  One that arrives later, while we
 * read, ends the idleness at the next attempt.
 */
static void
notice_catalog_changes(FetchSession *session)
{
	if (try_transaction(do_nothing, NULL) == NULL &&
		session->invalidations == SharedInvalidMessageCounter)
		return;
	session->invalidations = SharedInvalidMessageCounter;
	for (int t = 0; t < session->ntopics; t++)
		session->topics[t].idle = false;
}

static void
allocate_awaited(Connection *connection, int count)
{
	TopicCount *counts = MemoryContextAllocZero(connection->context, count * sizeof(TopicCount));

	if (connection->awaited_topics != NULL)
		pfree(connection->awaited_topics);
	connection->awaited_topics = counts;
	connection->nawaited_topics = count;
}

/* The request gets copies, as the session can be evicted while the request is paused. */
static void
choose_topics(FetchSession *session, FetchRequest *body, Connection *connection)
{
	int last_idle = session->ntopics;

	allocate_awaited(connection, session->ntopics);
	body->topics.items = palloc(session->ntopics * sizeof(FetchTopic));
	body->topics.count = 0;
	for (SessionTopic *topic = session->topics; topic < session->topics + session->ntopics; topic++)
	{
		FetchTopic *wanted;

		topic->idle = topic->idle && wakeup_count(topic->seen.topic_id) == topic->seen.commits;
		if (topic->idle)
		{
			connection->awaited_topics[--last_idle] = topic->seen;
			continue;
		}
		wanted = &body->topics.items[body->topics.count++];
		*wanted = (FetchTopic){topic->name ? pstrdup(topic->name) : NULL, topic->id};
		wire_allocate(wanted->partitions, topic->npartitions);
		for (int p = 0; p < topic->npartitions; p++)
			wanted->partitions.items[p] = topic->partitions[p].wanted;
	}
}

KafkaError
fetch_session_begin(Request *request)
{
	FetchRequest *body = request->body;
	Connection	 *connection = request->connection;
	FetchSession *session = connection->fetches.session;
	KafkaError	  error;

	if (!is_incremental(body))
	{
		if (session != NULL && session->id == body->session_id)
			session_close(session);
		allocate_awaited(connection, body->topics.count);
		return KAFKA_OK;
	}
	if ((error = check_session(request, session)) != KAFKA_OK)
		return error;

	/* Every attempt does this, and the later ones change nothing. */
	if (!session_update(session, body))
		return KAFKA_FETCH_SESSION_ID_NOT_FOUND;
	notice_catalog_changes(session);
	choose_topics(session, body, connection);
	return KAFKA_OK;
}

/* A partition that could not be read just now has no error and no high watermark. */
static bool
is_news(const SessionPartition *known, const FetchedPartition *out)
{
	if (out->error != KAFKA_OK || out->records.len > 0)
		return true;
	return out->high_watermark >= 0 && (out->high_watermark != known->high_watermark ||
										out->start_offset != known->start_offset);
}

void
fetch_session_note(Request *request)
{
	FetchSession  *session = request->connection->fetches.session;
	FetchResponse *response = request->response;

	if (session == NULL || !is_incremental(request->body) || request->needs_room)
		return;
	for (int t = 0; t < response->topics.count; t++)
	{
		FetchedTopic *out = &response->topics.items[t];
		SessionTopic *topic = session_topic(session, out->name, out->id);

		topic->seen = request->connection->awaited_topics[t];
		topic->idle = !topic->seen.blocked;
		for (int p = 0; p < topic->npartitions && topic->idle; p++)
			topic->idle =
				!is_news(&topic->partitions[p], &out->partitions.items[p]) &&
				out->partitions.items[p].high_watermark == topic->partitions[p].wanted.offset;
	}
}

/* Remembers what the client is being told, and can leave out what it knows already. */
static void
note_answers(FetchSession *session, FetchedTopic *out, bool only_news)
{
	SessionTopic *topic = session_topic(session, out->name, out->id);
	int			  kept = 0;

	wire_foreach (FetchedPartition, answer, out->partitions)
	{
		SessionPartition *known = session_partition(topic, answer->index);

		if (only_news && !is_news(known, answer))
			continue;
		known->high_watermark = answer->error == KAFKA_OK ? answer->high_watermark : -1;
		known->start_offset = answer->start_offset;
		out->partitions.items[kept++] = *answer;
	}
	out->partitions.count = kept;
}

void
fetch_session_answer(Request *request)
{
	FetchRequest  *body = request->body;
	FetchResponse *response = request->response;
	FetchSession  *session = request->connection->fetches.session;
	bool		   incremental = is_incremental(body);
	int			   kept = 0;

	if (body->session_epoch == FETCH_EPOCH_NONE || request->needs_room)
		return;
	if (!incremental)
		session = session_open(request->connection, body,
							   request->header.version >= FIRST_VERSION_WITH_IDS);
	if (session == NULL)
	{
		if (incremental)
			*response = (FetchResponse){.error = KAFKA_FETCH_SESSION_ID_NOT_FOUND};
		return;
	}

	wire_foreach (FetchedTopic, out, response->topics)
	{
		note_answers(session, out, incremental);
		if (out->partitions.count > 0)
			response->topics.items[kept++] = *out;
	}
	response->topics.count = kept;
	session->answered_epoch = body->session_epoch;
	if (session->ntopics > 0)
		response->session_id = session->id;
	else
		session_close(session);
}
