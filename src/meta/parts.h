/*
 * parts.h
 *	  The catalog's tables whose rows are mere parts of a topic or of a group.
 *
 * topics_data.catalog_tables() lists them.
 */
#ifndef TOPICS_PARTS_H
#define TOPICS_PARTS_H

#include "meta/tables.h"

#define PART_OF_TOPIC "topic_id"
#define PART_OF_GROUP "group_id"

/* Deletes the rows of one topic or one group from each of its tables. */
extern void parts_delete(const char *belongs_to, int32 id);

#endif
