/*
 * reroute.h
 *	  Taking a batch to the right partitions when its producer counts them differently.
 */
#ifndef TOPICS_KAFKA_REROUTE_H
#define TOPICS_KAFKA_REROUTE_H

#include "kafka/records/batch_check.h"

/* A batch, or some of its records, and where they are to be stored. */
typedef struct Piece
{
	int	  partition;
	Batch batch;
	int64 min_timestamp;
	bool  strays;
} Piece;

/* It is all zeros if batches go whole to their partition, or after a shrink to its heir. */
typedef struct Routing
{
	List	   *counts; /* that the producer may have hashed over; the last is the advertised one */
	Partitioner partitioner;
} Routing;

extern Routing routing_for(const Topic *topic, const Request *request);

/*
 * Returns a list of Pieces, or NIL if the whole batch belongs in its heir.  One
 * that was hashed before a grow is noted in the request.
 */
extern List *reroute_batch(const Routing *routing, const Topic *topic, const Incoming *incoming);

#endif
