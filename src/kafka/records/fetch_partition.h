/*
 * fetch_partition.h
 *	  Reading one partition's batches into a Fetch's response.
 */
#ifndef TOPICS_KAFKA_FETCH_PARTITION_H
#define TOPICS_KAFKA_FETCH_PARTITION_H

#include "kafka/server/connection.h"
#include "read/reader.h"

/* The most records in a response when the output budget has no room. */
#define CRAMPED_BYTES (FREE_BUFFER_BYTES / 2)

typedef struct Fetch
{
	Request	 *request;
	Patchwork records; /* of all partitions, in order */
	int		  max_bytes;
	int		  gap_bytes; /* of what among them only takes the client past a gap */
	bool	  failed;	 /* some partition has an error */
	bool	  full;		 /* a byte limit left records out */
	bool	  exhausted; /* that limit was the whole response's */

	/* We begin at this place in the request, and wrap round to the partitions before it. */
	int first_topic;
	int first_partition;

	/* A turn can end within a partition, as when its pages must come from disk. */
	bool  may_stop;
	int64 stopped_at;	 /* the offset at which the current transaction did so, or -1 */
	int64 resume_at;	 /* the same for the last turn */
	int64 sent_to;		 /* where that partition's last batch in "records" ends */
	int	  earlier_bytes; /* what that partition already has in "records" */

	/* What the current transaction is to read.  It lowers "end" if it stops early. */
	FetchTopic	 *in;
	FetchedTopic *out;
	int			  first;
	int			  end;
	TopicCount	 *count;
} Fetch;

/* Records, as opposed to gaps. */
static inline int
bytes_found(const Fetch *fetch)
{
	return fetch->records.buffer->len - fetch->gap_bytes;
}

/* Whether an earlier turn has read some of this partition. */
static inline bool
is_resumed(const Fetch *fetch, const FetchedPartition *out)
{
	return fetch->resume_at >= 0 && out == &fetch->out->partitions.items[fetch->request->part];
}

/* Fills in "out".  It opens *reader if it needs one, and the caller closes that. */
extern void fetch_partition(Fetch *fetch, const Topic *topic, Reader **reader,
							const FetchPartition *in, FetchedPartition *out);

#endif
