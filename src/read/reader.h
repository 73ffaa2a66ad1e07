/*
 * reader.h
 *	  The one reader: a partition's committed records, in offset order.
 *
 * It passes over aborted rows and stops at the first undecided one, so no
 * record can appear behind it.  It holds one segment's lock at a time.
 */
#ifndef TOPICS_READER_H
#define TOPICS_READER_H

#include "batch/records.h"
#include "store/stored_batch.h"

#define END_OF_LOG PG_INT64_MAX

typedef struct Reader
{
	const Topic	 *topic;
	const Layout *layout;
	Snapshot	  snapshot;

	/* The range being read.  Offsets below "position" are behind us. */
	int	  partition;
	int64 position;
	int64 end;

	/* For this range: whether reader_next may leave out all but a record's offset. */
	bool offsets_only;
	bool needs_keys; /* its caller picks records by key, so that must stay unset */

	/* The transaction whose undecided row ended the range, if any. */
	TransactionId blocker;

	/* The current batch; scan.row is its row. */
	Batch batch;
	int64 base_offset;

	/* The rest is private to the log module. */
	int			   segment;		 /* where the range has got to */
	int			   open_segment; /* what "scan" is on, or -1 */
	bool		   positioned;
	bool		   finished;
	bool		   decoding;
	bool		   counting; /* through a batch that was not read */
	bool		   checked_below;
	bool		   all_flushed;
	bool		   impatient; /* reader_use_segment returns NULL rather than wait */
	bool		   gave_up;
	TransactionId  durable_xid;
	SegmentScan	   scan;
	BatchDecoder   decoder;
	StringInfoData inflated;
	MemoryContext  context;
	MemoryContext  batch_context;
} Reader;

/* The caller keeps the snapshot active or registered, and the topic table locked. */
extern Reader *reader_open(const Topic *topic, Snapshot snapshot);
extern void	   reader_close(Reader *reader);

/* Between calls of reader_next: lets go of every page and lock, until they are needed again. */
extern void reader_pause(Reader *reader);

/* Starts on the offsets from <= offset < end.  Removed offsets are left out. */
extern void reader_seek(Reader *reader, int partition, int64 from, int64 end);

/*
 * The same from an offset that a reader has reached before, as a position's is.
 * This saves checking that no undecided row lies below it.
 */
extern void reader_resume(Reader *reader, int partition, int64 from, int64 end);

/* The same to the end of the log, and cheap if that offset is ahead in the current batch. */
extern void reader_jump(Reader *reader, int partition, int64 from);

/* The record's bytes are valid until the next call. */
extern bool reader_next(Reader *reader, Record *record);

/*
 * Or by whole batches, the first and last of which may reach outside the
 * range.  The checksum has been verified, unless only the header was wanted.
 * reader_decode_batch makes reader->decoder ready for the current batch.
 */
extern bool reader_next_batch(Reader *reader, bool header_only);
extern void reader_decode_batch(Reader *reader);

/* After a header, the rest.  A large batch's records are put in "room", if that is given. */
extern void reader_load_records(Reader *reader, char *room);

/*
 * Or backward by whole batches.  The range must end at or below the high
 * watermark; reader->end is what moves.
 */
extern bool reader_previous_batch(Reader *reader);

/* Raises XX001, naming the current batch. */
extern void reader_corrupt(const Reader *reader, const char *problem) __attribute__((noreturn));

/* For offset_search.c: puts reader->scan on the given segment. */
extern SegmentScan *reader_use_segment(Reader *reader, int segment);
extern void			reader_await_durable(Reader *reader, TransactionId xid);

#endif
