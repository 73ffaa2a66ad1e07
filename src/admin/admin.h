/*
 * admin.h
 *	  What the commands that change a topic have in common.
 */
#ifndef TOPICS_ADMIN_H
#define TOPICS_ADMIN_H

#include "meta/topic.h"

/* For the topic's owner, in a transaction that may write.  Takes no strong lock. */
extern Topic *admin_open(FunctionCallInfo fcinfo, const char *command);

/*
 * Waits until the topic table can be locked in the given mode, without making
 * others queue behind us for more than a moment.  Returns the topic as of then.
 */
extern Topic *admin_lock(const Topic *topic, LOCKMODE mode);

/* As admin_lock, and takes the lock on the topic's definition too. */
extern Topic *admin_lock_definition(const Topic *topic, LOCKMODE mode);

/* Refuses if we have pending records, then keeps producers out but not readers. */
extern Topic *admin_exclude_producers(const Topic *topic, const char *action);

/* Notes a resize in the catalog, after its roll.  The topic is as it was before. */
extern void resize_insert(const Topic *topic, int partitions, bool preserve_order,
						  const int64 *end_offsets, TimestampTz resized_at);

extern bool topic_name_is_valid(const char *name);
extern void check_topic_name(const char *name);

/* Whether create_topic could have given the topic's table that name. */
extern bool topic_table_name_fits(const char *relation, const char *name);

typedef struct TopicDefinition
{
	const char *name;
	const char *relation;
	int			partitions;
	const char *key_type;
	const char *value_type;
	Jsonb	   *config;
} TopicDefinition;

/* Keeps others from making that name.  If it is taken, raises an error or returns false. */
extern bool topic_reserve_name(const char *name, bool if_not_exists);

extern int32 topic_next_id(void);

/* Its table has been made, and its settings checked. */
extern void topic_insert(int32 id, const TopicDefinition *topic);

/* The catalog's name for a key's or a value's type; raises 22023 for other types. */
extern const char *topic_type_name(Oid type, bool is_key);

/* Removes everything of a topic but its topic table. */
extern void topic_delete(const Topic *topic);

/*
 * Deletes what is left of a topic whose table was dropped with event triggers off,
 * and returns whether there was one.  "relation" is a table just made in its place, or NULL.
 */
extern bool topic_delete_remains(const char *name, const char *relation);

#endif
