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

/* Refuses if we have pending records, then keeps producers out but not readers. */
extern Topic *admin_exclude_producers(const Topic *topic, const char *action);

extern bool topic_name_is_valid(const char *name);

/* The catalog's name for a key's or a value's type; raises 22023 for other types. */
extern const char *topic_type_name(Oid type, bool is_key);

/* Removes everything of a topic but its topic table. */
extern void topic_delete(const Topic *topic);

#endif
