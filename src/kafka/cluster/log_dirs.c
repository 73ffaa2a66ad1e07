/*
 * log_dirs.c
 *	  DescribeLogDirs: the topics' sizes on disk.
 */
#include "postgres.h"

#include <sys/statvfs.h>

#include "catalog/pg_authid.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"

#include "kafka/cluster/log_dirs.h"
#include "kafka/records/topic_access.h"
#include "kafka/topics/repeats.h"
#include "maintenance/segment_state.h"
#include "read/watermark.h"

typedef struct Survey
{
	List *all_ids; /* if the request names no topic */

	/* For the topic in hand. */
	int32  topic_id;
	int	   width;
	int64 *ends;
} Survey;

static int64
offsets_in_segment(const Layout *layout, const int64 *ends, int segment, int partition)
{
	int64 end = segment + 1 < layout->nsegments
					? layout->segments[segment + 1].start_offsets[partition]
					: ends[partition];

	return Max(end - layout->segments[segment].start_offsets[partition], 0);
}

/*
 * A segment holds all partitions, and to weigh each would mean reading it.  So
 * they share its bytes in proportion to their offsets in it.
 */
static int64 *
share_out_bytes(const SegmentStates *states, const int64 *ends)
{
	const Layout *layout = states->layout;
	int64		 *sizes = palloc0(layout->width * sizeof(int64));

	for (int s = 0; s < layout->nsegments; s++)
	{
		int64 bytes = states->states[s].bytes;
		int64 offsets = 0;

		for (int p = 0; p < layout->width; p++)
			offsets += offsets_in_segment(layout, ends, s, p);
		for (int p = 0; offsets > 0; p++)
		{
			int64 own = offsets_in_segment(layout, ends, s, p);
			int64 share = (int64) ((double) bytes * ((double) own / (double) offsets));

			sizes[p] += share;
			bytes -= share;
			offsets -= own;
		}
	}
	return sizes;
}

/* "wanted" is NULL for all partitions. */
static void
add_sizes(LogDir *directory, const Topic *topic, const int64 *sizes, int count,
		  const TopicPartitions *wanted)
{
	TopicSizes out = {pstrdup(topic->name), {palloc(count * sizeof(PartitionSize)), 0}};
	bool	  *is_wanted = palloc0(count * sizeof(bool));

	for (int i = 0; wanted != NULL && i < wanted->partitions.count; i++)
	{
		int partition = wanted->partitions.items[i].value;

		if (partition >= 0 && partition < count)
			is_wanted[partition] = true;
	}
	for (int p = 0; p < count; p++)
		if ((wanted == NULL || is_wanted[p]) && layout_owns(&topic->layout, p))
			out.partitions.items[out.partitions.count++] = (PartitionSize){p, sizes[p]};
	if (out.partitions.count > 0)
		directory->topics.items[directory->topics.count++] = out;
}

static Outcome
measure_topic(Request *request, Topic *topic, const TopicPartitions *wanted)
{
	Survey		 *survey = request->progress;
	KafkaError	  error = lock_topic(&topic, AccessShareLock);
	MemoryContext lasting = CurrentMemoryContext;
	SegmentStates states;
	int64		 *sizes = NULL;

	if (error != KAFKA_OK)
		return error == KAFKA_BUSY ? OUTCOME_RETRY : OUTCOME_REPLY;
	MemoryContextSwitchTo(CurTransactionContext);
	states = segment_states_open(topic);
	if (survey->topic_id != topic->id || survey->width != states.layout->width)
	{
		survey->topic_id = topic->id;
		survey->width = states.layout->width;
		survey->ends = MemoryContextAlloc(lasting, survey->width * sizeof(int64));
		request->part = 0;
	}
	do
		survey->ends[request->part] = high_watermark(states.reader, request->part);
	while (request_next_part(request, survey->width));
	if (request->part == survey->width)
		sizes = share_out_bytes(&states, survey->ends);
	segment_states_close(&states);
	MemoryContextSwitchTo(lasting);

	if (sizes == NULL)
		return OUTCOME_PAUSE;
	add_sizes(((DescribeLogDirsResponse *) request->response)->directories.items, topic, sizes,
			  Min(advertised_partitions(topic), survey->width), wanted);
	return OUTCOME_REPLY;
}

/* As in Kafka, what does not exist is left out without an error. */
static Outcome
measure_item(Request *request, int item)
{
	DescribeLogDirsRequest *body = request->body;
	const TopicPartitions  *wanted = body->topics.count > 0 ? &body->topics.items[item] : NULL;
	Topic				   *topic;

	if (wanted == NULL)
		topic = topic_find_by_id(list_nth_int(((Survey *) request->progress)->all_ids, item));
	else
		topic = wanted->partitions.count > 0 ? topic_find(wanted->name) : NULL;
	if (topic == NULL || !topic_allows(topic, GetUserId(), TOPIC_DESCRIBE))
		return OUTCOME_REPLY;
	return measure_topic(request, topic, wanted);
}

/* Moves all of a topic's partitions to its first entry, so that it is measured once. */
static void
merge_repeats(TopicPartitions *topics, int count)
{
	qsort(topics, count, sizeof(TopicPartitions), compare_leading_names);
	for (int first = 0, end; first < count; first = end)
	{
		Number *merged;
		int		total = 0;

		for (end = first; end < count && strcmp(topics[end].name, topics[first].name) == 0; end++)
			total += topics[end].partitions.count;
		merged = palloc(total * sizeof(Number));
		total = 0;
		for (int t = first; t < end; t++)
		{
			wire_foreach (Number, partition, topics[t].partitions)
				merged[total++] = *partition;
			topics[t].partitions.count = 0;
		}
		topics[first].partitions.items = merged;
		topics[first].partitions.count = total;
	}
}

/* The path is within the data directory, whose own is not for every role to know. */
static LogDir
database_directory(void)
{
	LogDir		   directory = {.path = GetDatabasePath(MyDatabaseId, MyDatabaseTableSpace),
								.total_bytes = -1,
								.usable_bytes = -1};
	struct statvfs disk;

	if (has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) &&
		statvfs(directory.path, &disk) == 0)
	{
		directory.total_bytes = (int64) (disk.f_blocks * disk.f_frsize);
		directory.usable_bytes = (int64) (disk.f_bavail * disk.f_frsize);
	}
	return directory;
}

Outcome
handle_describe_log_dirs(Request *request)
{
	DescribeLogDirsRequest	*body = request->body;
	DescribeLogDirsResponse *response = request->response;
	Survey					*survey = request->progress;
	int						 count;

	if (!request->resumed)
	{
		request->progress = survey = palloc0(sizeof(Survey));
		if (body->topics.count < 0)
			survey->all_ids = topic_list_ids();
		else if (body->topics.count > 0)
			merge_repeats(body->topics.items, body->topics.count);
	}
	count = Max(body->topics.count, list_length(survey->all_ids));
	if (!request->resumed)
	{
		wire_allocate(response->directories, 1);
		response->directories.items[0] = database_directory();
		response->directories.items[0].topics.items = palloc(count * sizeof(TopicSizes));
	}
	return request_in_steps(request, count, measure_item);
}
