/*
 * definition.h
 *	  A topic's definition, as options of its table, so that it is part of the schema.
 *
 * The options are "topic", "partitions", and two JSON objects: "config", and
 * "groups" with the settings of each group that create_group made.  They are a
 * copy of what the catalog says, and are read only when the table is created.
 */
#ifndef TOPICS_DEFINITION_H
#define TOPICS_DEFINITION_H

/* Call it after changing any of that.  It waits for definition_lock if the options must change. */
extern void definition_store(int32 topic_id);

/* Do not wait for it with a strong lock on the topic's table; see admin_lock_definition. */
extern bool definition_lock(int32 topic_id, bool wait);
extern void definition_unlock(int32 topic_id);

#endif
