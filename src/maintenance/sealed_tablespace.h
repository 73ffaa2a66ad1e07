/*
 * sealed_tablespace.h
 *	  The tablespace that a topic's sealed segments are to lie in.
 *
 * As in pg_class, InvalidOid stands for the database's default.
 */
#ifndef TOPICS_SEALED_TABLESPACE_H
#define TOPICS_SEALED_TABLESPACE_H

#include "meta/topic.h"

/* Where a segment is now. */
extern Oid segment_tablespace(int64 id);

/* Where a copy of it belongs: by the topic's setting if that can be followed, else where it is. */
extern Oid segment_destination(const Topic *topic, int64 id);

/* Why the topic's setting cannot be followed, or NULL. */
extern char *sealed_tablespace_problem(const Topic *topic);

/* Reports at that level if the settings name a tablespace that this table's owner cannot use. */
extern void sealed_tablespace_check(Jsonb *config, Oid relid, int level);

/* Whether a copy of that size would leave plenty of space, also for its WAL. */
extern bool tablespace_has_room(Oid tablespace, int64 bytes);

#endif
