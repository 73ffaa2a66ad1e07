/*
 * writer.h
 *	  The one writer: gives a finished batch its offsets and stores it.
 *
 * The caller holds RowExclusiveLock on the topic's table.  From writer_open to
 * writer_close the topic cannot roll, so keep that short.
 */
#ifndef TOPICS_WRITER_H
#define TOPICS_WRITER_H

#include "store/stored_batch.h"

typedef struct Writer
{
	Topic	   *topic; /* the latest state, as of taking the gate */
	Segment	   *segment;
	OpenSegment open;
} Writer;

/* Returns false, having done nothing, if it would have to wait and !wait. */
extern bool writer_open(Writer *writer, const Topic *topic, bool wait);
extern void writer_close(Writer *writer);

/*
 * Returns the base offset: the partition's next, or "at_least" if that is higher.
 * The caller has checked every record, and knows the least timestamp and whether
 * any key hashes to another partition.
 */
extern int64 writer_store_at(Writer *writer, int partition, int64 at_least, const Batch *batch,
							 int64 min_timestamp, bool strays);

static inline int64
writer_store(Writer *writer, int partition, const Batch *batch, int64 min_timestamp, bool strays)
{
	return writer_store_at(writer, partition, 0, batch, min_timestamp, strays);
}

typedef struct FinishedBatch
{
	Batch batch;
	int	  partition;
	int64 min_timestamp;
	bool  strays;
	bool  full; /* false if it ended only because there were no more records */
} FinishedBatch;

/* Opens, stores and closes, and returns the batch's last offset. */
extern int64 writer_store_finished(const Topic *topic, const FinishedBatch *finished);

/* Keeps all writers out until the end of the transaction. */
extern void writer_close_gate(const Topic *topic);

extern Codec topic_codec(const Topic *topic);

/* At abort and PREPARE: stop trusting the tails that our rows have moved. */
extern void writer_forget_tails(void);

extern void writer_end_transaction(void);

#endif
