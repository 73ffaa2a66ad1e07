/*
 * named_producer.h
 *	  Named producers, whose sequence numbers make a retry harmless.
 */
#ifndef TOPICS_NAMED_PRODUCER_H
#define TOPICS_NAMED_PRODUCER_H

#include "meta/topic.h"

/*
 * Takes the producer's next sequence number.  Returns false for a repeat, and
 * raises an error for a jump, or for a number that another role has used.
 * Waits for another transaction of this producer.
 */
extern bool producer_accept(const Topic *topic, const char *name, int64 sequence);

/* The last number that is committed or ours, or -1. */
extern int64 producer_last_sequence(const Topic *topic, const char *name);

extern bool producers_are_pending(void);
extern void producers_pre_commit(void);
extern void producers_end_subtransaction(bool commit);
extern void producers_end_transaction(void);

#endif
