/*
 * define.h
 *	  Making a topic for a new table on our foreign server, from its options.
 */
#ifndef TOPICS_DEFINE_H
#define TOPICS_DEFINE_H

#include "utils/relcache.h"

#include "meta/topic.h"

/* The table has been checked, and is in the schema of topics. */
extern void define_topic(Relation table);

/* Call it when a topic's table has changed hands. */
extern void definition_owner_changed(const Topic *topic);

#endif
