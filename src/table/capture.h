/*
 * capture.h
 *	  Publishing a table's changes to a topic.
 *
 * A capture is nothing but triggers, so it goes wherever the table goes.  A row
 * trigger has the topic's name and the key columns as its arguments, and is
 * cloned to partitions.  PostgreSQL does not clone TRUNCATE triggers, so we keep
 * one, with the topic's name, on the captured table and on each leaf partition.
 */
#ifndef TOPICS_CAPTURE_H
#define TOPICS_CAPTURE_H

#include "utils/relcache.h"
#include "utils/reltrigger.h"

#include "meta/topic.h"

/* The table's row trigger for the topic, its own or a clone; else NULL. */
extern Trigger *capture_find(Relation table, const char *topic);

/* The key's columns, trigger->tgnargs - 1 of them.  Raises an error if one is gone. */
extern AttrNumber *capture_key_columns(Relation table, const Trigger *trigger);

/* Raises an error if a capture of the table has lost a key column. */
extern void capture_check_table(Relation table);

/* Call when the table, with its partitions, has gained or lost row triggers. */
extern void capture_sync_partitions(Oid relid);

/* Call before dropping a topic.  It releases the topic's tables, or else raises 2BP01 for one. */
extern void capture_forget_topic(const char *topic, bool release);

#endif
