/*
 * fetch_batch.c
 *	  Batches in the form that a Fetch's client can read.
 */
#include "postgres.h"

#include "batch/append_times.h"
#include "kafka/records/fetch_batch.h"
#include "kafka/records/ready_batch.h"
#include "kafka/records/topic_access.h"
#include "kafka/server/connection.h"
#include "write/writer.h"

#define FIRST_ZSTD_VERSION 10
#define BATCH_CONTROL	   0x20

/* Old kafka-python, which stops at the version before this, fails on a batch with no records. */
#define FIRST_GAP_VERSION 5

/* A control record: its length, no attributes or deltas, a key, a value and no headers. */
static const char commit_marker[] = {32, 0, 0, 0, 8, 0, 0, 0, 1, 12, 0, 0, 0, 0, 0, 0, 0};

void
append_batch(Patchwork *records, const Request *request, Reader *reader)
{
	StringInfo out = records->buffer;
	Bytes	   ready;
	Codec	   codec = (Codec) (reader->batch.attributes & BATCH_CODEC_MASK);
	Batch	   batch;

	if (unlikely(reader->batch.attributes & BATCH_APPEND_TIMES))
	{
		reader_load_records(reader, NULL);
		reader_decode_batch(reader);
		append_times_to_kafka(&reader->decoder, leader_epoch(reader->topic, reader->partition),
							  out);
		if (reader->decoder.error != NULL)
			reader_corrupt(reader, reader->decoder.error);
		return;
	}

	/*
	 * KafkaJS and kafka-python lack lz4 and zstd unless given a plug-in, and
	 * their users did not ask for the codec that SQL producers and repacking use.
	 * A topic that has another now may still have batches in the default one.
	 */
	if (!request->connection->has_codecs && codec != CODEC_NONE &&
		(codec == topic_codec(reader->topic) || codec == CODEC_LZ4))
	{
		reader_load_records(reader, NULL);
		reader_decode_batch(reader);
		batch = reader->batch;
		batch.records =
			(Bytes){reader->decoder.next, (int32) (reader->decoder.end - reader->decoder.next)};
		batch.attributes &= ~BATCH_CODEC_MASK;
		batch_set_crc(&batch);
	}
	else if (codec == CODEC_ZSTD && request->header.version < FIRST_ZSTD_VERSION)
		return;
	else if (batch_lacks_records(&reader->batch) &&
			 !bytes_is_null(ready = ready_batch(reader, request->connection->id)))
	{
		patchwork_borrow(records, ready);
		return;
	}
	else
	{
		reader_load_records(reader, batch_place_in_kafka(&reader->batch, out));
		batch = reader->batch;
	}
	batch_to_kafka(&batch, reader->base_offset, leader_epoch(reader->topic, reader->partition),
				   out);
}

static bool
reads_committed(const Request *request)
{
	return ((const FetchRequest *) request->body)->isolation_level == READ_COMMITTED_LEVEL;
}

/*
 * A client that asks for committed records knows Kafka's markers, and KafkaJS
 * moves past nothing else.  Some other clients would hand a marker to their
 * application, so they get an empty batch.
 */
void
append_gap(StringInfo out, const Request *request, int64 from, int64 end, int32 epoch)
{
	Batch batch = {.last_offset_delta = (int32) Min(end - from - 1, PG_INT32_MAX),
				   .max_timestamp = -1};

	batch_make_empty(&batch);
	if (reads_committed(request))
	{
		batch.attributes = BATCH_TRANSACTIONAL | BATCH_CONTROL;
		batch.last_offset_delta = 0;
		batch.count = 1;
		batch.records = (Bytes){commit_marker, sizeof(commit_marker)};
		batch_set_crc(&batch);
		from = end - 1;
	}
	else if (request->header.version < FIRST_GAP_VERSION)
		return;
	batch_to_kafka(&batch, from, epoch, out);
}

bool
client_passes_gaps(const Request *request)
{
	return reads_committed(request) || request->connection->named_software;
}
