/*
 * redriven_store.h
 *	  The records that redrive has given back to a group.
 *
 * Rows are added only under ExclusiveLock on the group, in a new generation.  A
 * row is deleted by whoever holds its lane, as soon as the record is done.
 */
#ifndef TOPICS_REDRIVEN_STORE_H
#define TOPICS_REDRIVEN_STORE_H

#include "batch/batch.h"
#include "group/group.h"

#define ANY_LANE (-1)

/* Returns false if the group has yet to handle a record of that partition and offset. */
extern bool redriven_add(const ConsumerGroup *group, int partition, const Record *record);

/* The lane's first record at or after an offset.  If "record" is not NULL, it gets a copy. */
extern bool redriven_find(const ConsumerGroup *group, int partition, int lane, int64 from,
						  Record *record);

/* Counts a partition's records from an offset on. */
extern int64 redriven_count(const ConsumerGroup *group, int partition, int64 from);

/* Deletes the lane's records at from <= offset < end. */
extern void redriven_remove(const ConsumerGroup *group, int partition, int lane, int64 from,
							int64 end);

/* Deletes a key's records in all groups, and keeps redrive out until the transaction ends. */
extern void redriven_erase(const Topic *topic, Bytes key);

#endif
