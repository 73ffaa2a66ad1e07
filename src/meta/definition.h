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

/* Take it before any lock that keeps producers out, so that they do not wait for it too. */
extern void definition_lock(int32 topic_id);

#endif
