/*
 * batch_check.h
 *	  Checking a producer's batch, record by record.
 */
#ifndef TOPICS_KAFKA_BATCH_CHECK_H
#define TOPICS_KAFKA_BATCH_CHECK_H

#include "batch/batch.h"
#include "kafka/process/request.h"
#include "kafka/records/key_sample.h"

/* What the records that have been checked say about their batch. */
typedef struct Findings
{
	int64	   next_offset;
	int64	   min_timestamp;
	int64	   max_timestamp;
	bool	   strays;
	int		   nblamed;
	KafkaError error; /* for those */
} Findings;

/* What a Produce request keeps from one step to the next. */
typedef struct ProduceProgress
{
	int64 inflated;

	/* The bad records of the batches that were refused, then those of the current one. */
	RecordError *blamed;
	int			 nblamed;

	/* The batch in which a turn ended, and the version of the topic that it was checked against. */
	const ProducedPartition *paused_in;
	TransactionId			 layout_xmin;
	Findings				 findings;
} ProduceProgress;

typedef struct Incoming
{
	Request			  *request;
	ProducedPartition *result;
	KeySample		  *sample;

	Batch	 batch;
	int		 heir; /* the partition that was named or, after a shrink, the one with its keys */
	Findings findings;
	int64	 now;
	int64	 allowed_time; /* the last that passed its check */
	int		 sample_room;
	int		 inflated;
	bool	 paused;
} Incoming;

/* Returns false if the turn is over, and "paused" is set, or if the result holds an error. */
extern bool check_batch(const Topic *topic, Bytes sent, Incoming *incoming);

#endif
