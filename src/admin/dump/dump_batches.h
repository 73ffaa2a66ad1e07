/*
 * dump_batches.h
 *	  Handing a segment's rows to pg_dump, a few at a time.
 */
#ifndef TOPICS_DUMP_BATCHES_H
#define TOPICS_DUMP_BATCHES_H

/* Raises an error unless the current user may read the records of all topics. */
extern void check_may_dump(void);

#endif
