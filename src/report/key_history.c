/*
 * key_history.c
 *	  One key's records, across resizes.
 *
 * Segments follow one another in time, and in each the key hashes to one
 * partition.  The segment's other partitions are read only if they hold strays.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "read/offset_search.h"
#include "read/result.h"
#include "util/args.h"
#include "write/validate.h"

static int
epoch_of(const Layout *layout, int partition, int64 offset)
{
	int epoch = layout->nresizes;

	while (epoch > 0 && offset < layout->resizes[epoch - 1].end_offsets[partition])
		epoch--;
	return epoch;
}

static bool
may_hold_key(Reader *reader, int segment, int partition, uint32 hash)
{
	RunningSummary summary;

	if (hash % (uint32) reader->layout->segments[segment].partitions == (uint32) partition)
		return true;
	return segment_summary(reader, segment, partition, &summary) && summary.strays;
}

static void
put_matches(RecordResult *result, Reader *reader, Bytes key)
{
	Record record;

	while (reader_next(reader, &record))
	{
		CHECK_FOR_INTERRUPTS();
		if (record.key.len == key.len && memcmp(record.key.data, key.data, key.len) == 0)
		{
			Datum epoch = Int32GetDatum(epoch_of(reader->layout, reader->partition, record.offset));

			result_put(result, reader->topic, reader->partition, &record, epoch);
		}
	}
}

PG_FUNCTION_INFO_V1(topics_key_history);
Datum
topics_key_history(PG_FUNCTION_ARGS)
{
	Topic		 *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	Reader		 *reader = reader_open(topic, GetActiveSnapshot());
	const Layout *layout = reader->layout;
	RecordResult  result;
	Bytes		  key;
	uint32		  hash;

	result_begin(&result, fcinfo, "key_history_bytes");
	key = bytes_from_datum(required_arg(fcinfo, 1, "key"), result.format.key_type);
	hash = partitioner_hash((Partitioner) topic->config.partitioner, key.data, key.len);

	for (int segment = 0; segment < layout->nsegments; segment++)
	{
		for (int partition = 0; partition < layout->segments[segment].partitions; partition++)
		{
			CHECK_FOR_INTERRUPTS();
			if (!may_hold_key(reader, segment, partition, hash))
				continue;
			reader_seek(reader, partition, layout->segments[segment].start_offsets[partition],
						layout_segment_end(layout, segment, partition));
			put_matches(&result, reader, key);
		}
	}
	reader_close(reader);
	result_end(&result);
	return (Datum) 0;
}
