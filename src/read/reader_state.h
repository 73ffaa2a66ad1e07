/*
 * reader_state.h
 *	  What a reader and its searches share: their state, and one open segment.
 */
#ifndef TOPICS_READER_STATE_H
#define TOPICS_READER_STATE_H

#include "batch/records.h"
#include "read/erased.h"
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

	/*
	 * With offsets_only, a record may come with nothing but its offset, which
	 * saves reading its batch.  A caller that picks records by their key, or by
	 * anything else in them, sets needs_keys so that its result does not turn
	 * offsets_only on.  Each new range clears both.
	 */
	bool offsets_only;
	bool needs_keys;

	/* The caller supplies records that are not in the log, so a result cannot read them later. */
	bool has_copies;

	/* The caller goes over a range once for each lane, so a result should keep what it gets. */
	bool goes_back;

	/*
	 * A caller that knows where the range's last row ends may say so.  The index
	 * then does not list the rest of its page.  Each new range clears it.
	 */
	int64 last_row_end;

	/* The inserter of the undecided row that ended the range, if any.  It may be Kafka's, and over. */
	TransactionId blocker;

	/* The current batch; scan.row is its row. */
	Batch batch;
	int64 base_offset;
	bool  lost_records; /* to an erasure, so it is not the batch that is stored */

	/* The rest is private to this folder. */
	int			   segment;		 /* where the range has got to, or -1 */
	int			   open_segment; /* what "scan" is on, or -1 */
	bool		   positioned;	 /* "scan" goes on from the range's last row */
	bool		   finished;
	bool		   decoding; /* reader_next is inside a batch, with "decoder" */
	bool		   counting; /* the batch's offsets come from its header */
	int64		   next_counted;
	bool		   checked_below; /* no undecided row lies below the range */
	bool		   all_flushed;	  /* every commit that the snapshot sees is on disk */
	bool		   impatient;	  /* reader_use_segment returns NULL rather than wait */
	bool		   gave_up;		  /* it has done so */
	TransactionId  durable_xid;	  /* the last one found to be on disk */
	bool		   erasing;		  /* the list below may have entries */
	ErasedList	   erased;
	SegmentScan	   scan;
	BatchDecoder   decoder;
	StringInfoData inflated;
	MemoryContext  context;
	MemoryContext  batch_context;
} Reader;

/* Puts reader->scan on the segment with that index in the layout, and locks it. */
extern SegmentScan *reader_use_segment(Reader *reader, int segment);
extern void			reader_close_segment(Reader *reader);

/* Ends the range, so that a search can use the scan.  False if the snapshot lacks the partition. */
extern bool reader_begin_search(Reader *reader, int partition);

/*
 * Starts on the partition's rows in one segment that end from "lowest" to
 * "highest".  Returns NULL if the segment has nothing of it that is retained.
 */
extern SegmentScan *reader_scan_segment(Reader *reader, int segment, int partition, int64 lowest,
										int64 highest, ScanDirection direction);

/* Call it before anything that a committed transaction wrote is handed out. */
extern void reader_await_durable(Reader *reader, TransactionId xid);

/* Raises XX001, naming the current batch. */
extern void reader_corrupt(const Reader *reader, const char *problem) __attribute__((noreturn));

#endif
