/*
 * copy_log.c
 *	  Storing the source's batches at their offsets, and following its rolls and resizes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "admin/admin.h"
#include "admin/mirror/export.h"
#include "admin/mirror/step.h"
#include "batch/append_times.h"
#include "batch/headers.h"
#include "batch/varint.h"
#include "maintenance/detach.h"
#include "maintenance/segment_state.h"
#include "meta/parts.h"
#include "read/offset_search.h"
#include "store/tail.h"
#include "util/errcodes.h"
#include "write/record_check.h"
#include "write/roll.h"
#include "write/writer.h"

#define STEP_BYTES (32 * 1024 * 1024)
#define STEP_ROLLS 16

/* Each new segment stays locked, so an unlimited step stops following rolls after this many. */
#define MAX_ROLLS 64

typedef struct LogCopy
{
	MirrorStep	  *step;
	int64		  *segment_start; /* of the source's segment that we are in, if we entered it */
	int64		   bytes;
	int			   rolls;
	int64		   progress; /* batches and segments */
	bool		   reply_ended;
	StringInfoData inflated;
} LogCopy;

int64 *
log_end_offsets(const Topic *topic)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(topic, snapshot);
	int64	*ends = palloc0(sizeof(int64) * MAX_PARTITIONS);

	for (int p = 0; p < topic->layout.width; p++)
		ends[p] =
			Max(end_offset(reader, p), layout_active_segment(&topic->layout)->start_offsets[p]);
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return ends;
}

static int
partitions_field(Jsonb *fields, const char *name)
{
	return (int) field_number(fields, name, 1, MAX_PARTITIONS);
}

static int
source_epoch(const MirrorStep *step)
{
	return (int) JB_ROOT_COUNT(field_container(step->described, "resizes"));
}

void
log_check_resizes(const MirrorStep *step)
{
	const Layout *layout = &step->topic->layout;

	for (int epoch = 0; epoch < layout->nresizes; epoch++)
	{
		const Resize *ours = &layout->resizes[epoch];
		Jsonb		 *theirs =
			   epoch < source_epoch(step) ? field_element(step->described, "resizes", epoch) : NULL;

		if (theirs == NULL || partitions_field(theirs, "to_partitions") != ours->to_partitions ||
			memcmp(field_offsets(theirs, "end_offsets"), ours->end_offsets,
				   sizeof(int64) * layout->width) != 0)
			refuse_source(step, ERRCODE_TOPICS_LOG_CUT, "It has lost a resize that was copied.");
	}
}

/* The segments are only detached, so that queries here need not end first. */
void
log_clear(MirrorStep *step, const TopicConfig *config)
{
	const Topic *topic = step->topic;
	int			 partitions =
		 source_epoch(step) == 0
					 ? partitions_field(step->described, "partitions")
					 : partitions_field(field_element(step->described, "resizes", 0), "from_partitions");

	detach_segments(topic->id, topic->layout.segments, topic->layout.nsegments);
	parts_delete(PART_OF_TOPIC, topic->id);
	roll_first_segment(topic->id, partitions, config);
	catalog_execute("UPDATE topics_data.topic SET partitions = $2, start_offsets = '{}',"
					" lost_below = '{}' WHERE id = $1",
					INT4_ARG(topic->id), INT4_ARG(partitions));
	step_changed_topic(step);

	memset(step->copied, 0, sizeof(int64) * MAX_PARTITIONS);
	memset(step->end_offsets, 0, sizeof(int64) * MAX_PARTITIONS);
	step->position = -1;
}

static void
roll_and_skip(LogCopy *copy, int partitions, const int64 *offsets)
{
	MirrorStep *step = copy->step;

	memcpy(step->end_offsets, roll_up_to(step->topic, partitions, offsets),
		   sizeof(int64) * Max(step->topic->layout.width, partitions));
	copy->rolls++;
}

static void
follow_resize(LogCopy *copy)
{
	MirrorStep	 *step = copy->step;
	const Layout *layout = &step->topic->layout;
	Jsonb		 *resize = field_element(step->described, "resizes", layout->nresizes);
	int			  partitions = partitions_field(resize, "to_partitions");
	int			  width = Max(layout->width, partitions);
	int64		 *ends = field_offsets(resize, "end_offsets");

	if (partitions == layout->partitions)
		bad_field("to_partitions");
	roll_and_skip(copy, partitions, ends);
	if (memcmp(ends, step->end_offsets, sizeof(int64) * width) != 0)
		refuse_source(step, ERRCODE_TOPICS_LOG_CUT, "It was resized below what was copied.");
	resize_insert(step->topic, partitions, field_flag(resize, "preserve_order"), ends,
				  field_time(resize, "resized_at"));
	step_changed_topic(step);
}

static bool
any_beyond(const MirrorStep *step, const int64 *offsets, const int64 *others)
{
	for (int p = 0; p < step->topic->layout.width; p++)
	{
		if (offsets[p] > others[p])
			return true;
	}
	return false;
}

static void
follow_roll(LogCopy *copy, const int64 *offsets)
{
	roll_and_skip(copy, copy->step->topic->layout.partitions, offsets);
	step_changed_topic(copy->step);
}

/* All that we have was written before the source made this segment, and expires by that time. */
static void
enter_segment(LogCopy *copy, Jsonb *fields)
{
	MirrorStep *step = copy->step;
	int			epoch = (int) field_number(fields, "epoch", 0, PG_INT32_MAX);
	int64	   *starts = field_offsets(fields, "start_offsets");

	step->position = field_number(fields, "position", step->position + 1, MAX_MIRRORED_OFFSET);
	memcpy(copy->segment_start, starts, sizeof(int64) * MAX_PARTITIONS);
	while (step->topic->layout.nresizes < epoch)
		follow_resize(copy);
	if (copy->rolls < MAX_ROLLS &&
		(any_beyond(step, starts, step->end_offsets) ||
		 any_beyond(step, step->end_offsets,
					layout_active_segment(&step->topic->layout)->start_offsets)))
		follow_roll(copy, starts);

	if (step->keeps_times &&
		catalog_execute("UPDATE topics_data.segment SET sealed_at = $2,"
						" created_at = least(created_at, $3)"
						" WHERE topic_id = $1 AND unlinked_at IS NULL AND sealed_at > $2",
						INT4_ARG(step->topic->id), TIME_ARG(field_time(fields, "created_at")),
						TIME_ARG(field_time(fields, "previous_created_at"))) > 0)
		step_changed_topic(step);
	copy->progress++;
}

/*
 * As for a Kafka client's batch, but for the rules on size and on keys: the source may
 * have been given those after it took the record.
 */
static const char *
check_batch(LogCopy *copy, int partition, const Batch *batch, int64 *min_timestamp, bool *strays)
{
	Topic		 lenient = *copy->step->topic;
	const char	*problem = batch_check_crc(batch);
	BatchDecoder decoder;
	Record		 record;

	if (problem != NULL)
		return problem;
	if (batch->attributes &
		~(BATCH_CODEC_MASK | BATCH_APPEND_TIME | BATCH_APPEND_TIMES | BATCH_TRANSACTIONAL))
		return "it is a control batch";
	if (batch->records.len > MAX_BATCH_RAW_BYTES)
		return "it is too large";
	lenient.config.max_record_bytes = PG_INT64_MAX;
	lenient.config.cleanup = CLEANUP_DELETE;

	copy->step->checksums[partition] = NO_RECORD_CHECKSUM;
	batch_decoder_open(&decoder, batch, 0, &copy->inflated);
	while (batch_decoder_next(&decoder, &record))
	{
		CHECK_FOR_INTERRUPTS();
		if (record_check(&lenient, &record, BYTEAOID, BYTEAOID, &problem) != RECORD_OK)
			return psprintf("a key or value is not of the topic's type, as %s", problem);
		if (record.headers.len > 0 && (problem = headers_check(record.headers)) != NULL)
			return problem;
		if (record.timestamp > batch->max_timestamp)
			return "a record is later than its header says";
		*min_timestamp = Min(*min_timestamp, record.timestamp);
		*strays = *strays || record_is_stray(&lenient, &record, partition);
		if (record.offset == batch->last_offset_delta)
			copy->step->checksums[partition] = record_checksum(&record);
	}
	return decoder.error;
}

static void
store_batch(LogCopy *copy, Writer *writer, int partition, int64 last_offset, Bytes packed)
{
	MirrorStep *step = copy->step;
	Batch		batch = {0};
	const char *problem = batch_unpack(packed, &batch);
	int64		base_offset = last_offset - batch.last_offset_delta;
	int64		min_timestamp = batch.max_timestamp;
	bool		strays = false;

	if (problem == NULL)
		problem = check_batch(copy, partition, &batch, &min_timestamp, &strays);
	if (problem != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("server \"%s\" sent an invalid batch ending at offset " INT64_FORMAT
						" in partition %d of topic \"%s\": %s",
						step->source.server, last_offset, partition, step->topic->name, problem),
				 errhint("Call topics.verify() on that server.")));
	if (base_offset < step->end_offsets[partition] ||
		writer_store_at(writer, partition, base_offset, &batch, min_timestamp, strays) !=
			base_offset)
		refuse_source(step, ERRCODE_TOPICS_LOG_CUT,
					  psprintf("It has given out offset " INT64_FORMAT " of partition %d again.",
							   base_offset, partition));
	step->copied[partition] = step->end_offsets[partition] = last_offset + 1;
	copy->bytes += packed.len;
	copy->progress++;
}

static void
store_batches(LogCopy *copy, Bytes batches)
{
	const char *at = batches.data;
	const char *end = at + batches.len;
	Writer		writer;

	writer_open(&writer, copy->step->topic, true);
	while (at < end)
	{
		int32 partition;
		int64 last_offset;
		Bytes packed;

		CHECK_FOR_INTERRUPTS();
		if (!get_varint(&at, end, &partition) || !get_varlong(&at, end, &last_offset) ||
			!get_sized_bytes(&at, end, &packed) || packed.len <= 0 || partition < 0 ||
			partition >= writer.segment->partitions || last_offset < 0 ||
			last_offset >= MAX_MIRRORED_OFFSET)
			bad_field("batches");
		store_batch(copy, &writer, partition, last_offset, packed);
	}
	writer_close(&writer);
}

static void
take_row(Jsonb *fields, Bytes batches, void *context)
{
	LogCopy	   *copy = context;
	MirrorStep *step = copy->step;

	if (!bytes_is_null(batches))
		store_batches(copy, batches);
	else if (!field_flag(fields, "ends_reply"))
		enter_segment(copy, fields);
	else
	{
		step->more = field_flag(fields, "more");
		step->withholds = field_flag(fields, "withholds");
		step->blocker = (TransactionId) field_number(fields, "blocker", 0, PG_UINT32_MAX);
		copy->reply_ended = true;
	}
}

/* A start offset must not pass its partition's end, or the next records would be hidden. */
static void
follow_start_offsets(LogCopy *copy)
{
	MirrorStep	 *step = copy->step;
	const Layout *layout;
	int64		 *starts = palloc(sizeof(int64) * MAX_PARTITIONS);
	int64		 *lost_below = palloc(sizeof(int64) * MAX_PARTITIONS);

	for (int p = 0; p < MAX_PARTITIONS; p++)
		starts[p] = Max(step->source_start[p], copy->segment_start[p]);
	if (step_is_complete(step) && any_beyond(step, starts, step->end_offsets))
		follow_roll(copy, starts);

	layout = &step->topic->layout;
	for (int p = 0; p < layout->width; p++)
	{
		starts[p] = Max(layout->start_offsets[p], Min(step->source_start[p], step->end_offsets[p]));
		lost_below[p] = Max(layout->lost_below[p], Min(step->source_lost_below[p], starts[p]));
	}
	if (!any_beyond(step, starts, layout->start_offsets) &&
		!any_beyond(step, lost_below, layout->lost_below))
		return;
	catalog_execute(
		"UPDATE topics_data.topic SET lost_below = $3, start_offsets = $2 WHERE id = $1",
		INT4_ARG(step->topic->id), INT8S_ARG(starts, layout->width),
		INT8S_ARG(lost_below, layout->width));
	step_changed_topic(step);
}

void
log_copy(MirrorStep *step)
{
	LogCopy		  copy = {step, palloc0(sizeof(int64) * MAX_PARTITIONS)};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics request", ALLOCSET_DEFAULT_SIZES);

	initStringInfo(&copy.inflated);

	/* A cached tail can be too high after an abort, and we need the very offsets. */
	tail_forget(step->topic->id, step->topic->layout.partitions);
	do
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		int64		  before = copy.progress;

		copy.reply_ended = false;
		source_ask(&step->source, "log",
				   FIELDS("'copied', $1, 'position', $2",
						  INT8S_ARG(step->copied, step->topic->layout.width),
						  INT8_ARG(step->position)),
				   take_row, &copy);
		if (!copy.reply_ended || (step->more && copy.progress == before))
			bad_field("more");
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	} while (step->more &&
			 (step->unlimited || (copy.bytes < STEP_BYTES && copy.rolls < STEP_ROLLS)));

	/* A failover can lose a roll, and then a resize may come at a position that we have passed. */
	if (step_is_complete(step) && step->topic->layout.nresizes != source_epoch(step))
		refuse_source(step, ERRCODE_TOPICS_LOG_CUT, "It has lost a segment that was copied.");
	follow_start_offsets(&copy);
}
