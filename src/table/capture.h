/*
 * capture.h
 *	  Publishing a table's changes to a topic.
 *
 * A capture is nothing but triggers, so it goes wherever the table goes.  A row
 * trigger has the topic's name, the key and the options as its arguments, and is
 * cloned to partitions.  PostgreSQL does not clone TRUNCATE triggers, so we keep
 * one, with the topic's name, on the captured table and on each leaf partition.
 */
#ifndef TOPICS_CAPTURE_H
#define TOPICS_CAPTURE_H

#include "utils/relcache.h"
#include "utils/reltrigger.h"

#include "meta/topic.h"
#include "table/capture_options.h"

/* Our triggers on the table: those for rows, or those for TRUNCATE. */
extern List *capture_triggers(Relation table, bool for_row);

/* The table's row trigger for the topic, its own or a clone; else NULL. */
extern Trigger *capture_find(Relation table, const char *topic);

/* The numbers of the key's columns.  Raises an error if one is gone. */
extern AttrNumber *capture_key_columns(Relation table, const CaptureOptions *options);

/* These make and drop the triggers, for partitions too.  The caller has locked the table. */
extern void capture_add(Oid relid, int32 topic_id, const CaptureOptions *options);
extern void capture_remove(Oid relid, const Trigger *trigger);

/* Raises an error if a capture of the table has lost a key column. */
extern void capture_check_table(Relation table);

/* Call after any command on the table, so that the lists of columns follow what it did to them. */
extern void capture_follow_columns(Oid relid, Node *command);

/* Call when the table, with its partitions, has gained or lost row triggers. */
extern void capture_sync_partitions(Oid relid);

/* Call when Citus may have put a row trigger of this name on a shard, or renamed one so. */
extern void capture_sync_shards(const char *trigger_name);

/* A shard can have two TRUNCATE triggers, ours and a copy of Citus's.  Only the first acts. */
extern bool capture_truncate_is_first(Relation table, const Trigger *trigger);

/* Call before dropping a topic.  It releases the topic's tables, or else raises 2BP01 for one. */
extern void capture_forget_topic(const char *topic, bool release);

/* With its schema, and quoted for SQL. */
extern char *capture_table_name(Oid relid);

#endif
