/*
 * resolution.c
 *	  Which topics a consumer-protocol subscription comes to, for the current user.
 *
 * A pattern finds only topics that the user may read.  A topic that is named need
 * only be visible, so that the client's Fetch tells it which privilege it lacks.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "kafka/coordinator/re2_syntax.h"
#include "kafka/coordinator/resolution.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/coordinator/topic_pattern.h"
#include "kafka/records/topic_access.h"
#include "meta/tables.h"

static SetPartition
last_partition(const Topic *topic)
{
	return (SetPartition){topic->id, advertised_partitions(topic) - 1};
}

static void
append_name(HeapTuple row, TupleDesc desc, void *names)
{
	*(List **) names = lappend(*(List **) names, SPI_getvalue(row, desc, 1));
}

Resolution *
resolution_begin(List *names, const char *pattern)
{
	Micros		began_at = clock_micros();
	Resolution *resolution = palloc0(sizeof(Resolution));
	const char *ours =
		pattern != NULL ? translate_re2(pattern, false, &resolution->bad_pattern) : NULL;
	ListCell *cell;

	resolution->changes = catalog_changes;
	foreach (cell, names)
		resolution->names = lappend(resolution->names, pstrdup(lfirst(cell)));
	if (ours != NULL)
	{
		resolution->pattern = cstring_to_text(ours);
		catalog_query("SELECT name FROM topics_data.topic", NULL, 0, append_name,
					  &resolution->candidates);
	}
	resolution->cost = clock_micros() - began_at;
	return resolution;
}

static KafkaError
add_topic(Resolution *resolution, char *name, TopicAccess access)
{
	Topic	  *topic;
	KafkaError error = find_topic(name, access, &topic);

	if (error == KAFKA_OK)
	{
		resolution->topics = lappend(resolution->topics, name);
		set_append(&resolution->subscribed, last_partition(topic));
	}
	return error;
}

static void
add_matches(Resolution *resolution, int batch)
{
	List	 *matches = NIL;
	ListCell *cell;

	if (!pattern_match(resolution->pattern, resolution->candidates, batch * NAMES_PER_MATCH,
					   &matches))
		resolution->bad_pattern = "it is too complex";
	foreach (cell, matches)
		add_topic(resolution, lfirst(cell), TOPIC_READ);
}

/* The steps are the names, and then the batches of candidates. */
bool
resolution_continue(Resolution *resolution, Request *request)
{
	Micros began_at = clock_micros();
	int	   named = list_length(resolution->names);
	int	   steps = named;

	if (resolution->pattern != NULL)
		steps += list_length(resolution->candidates) / NAMES_PER_MATCH + 1;
	while (request->item < steps && resolution->bad_pattern == NULL)
	{
		if (request->item >= named)
			add_matches(resolution, request->item - named);
		else if (add_topic(resolution, list_nth(resolution->names, request->item),
						   TOPIC_DESCRIBE) == KAFKA_TOPIC_AUTHORIZATION_FAILED)
			resolution->names_a_forbidden_topic = true;
		if (++request->item < steps && request_must_pause(request))
			break;
	}
	resolution->cost += clock_micros() - began_at;
	if (request->item < steps && resolution->bad_pattern == NULL)
		return false;
	resolution->topics = sort_distinct(resolution->topics);
	set_sort(&resolution->subscribed);
	return true;
}

PartitionSet
resolve_names(List *names, Oid role)
{
	PartitionSet subscribed = {0};
	ListCell	*cell;

	foreach (cell, names)
	{
		const Topic *topic = topic_find(lfirst(cell));

		if (topic != NULL && topic_allows(topic, role, TOPIC_DESCRIBE))
			set_append(&subscribed, last_partition(topic));
	}
	set_sort(&subscribed);
	return subscribed;
}
