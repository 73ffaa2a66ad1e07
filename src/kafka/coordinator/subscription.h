/*
 * subscription.h
 *	  The topics that a member subscribes to, as lists of names.
 */
#ifndef TOPICS_KAFKA_SUBSCRIPTION_H
#define TOPICS_KAFKA_SUBSCRIPTION_H

#include "nodes/pg_list.h"

#include "kafka/protocol/wire.h"

#define CONSUMER_PROTOCOL_TYPE "consumer"

/* Returns -1 if the name is not in the list. */
extern int	name_position(List *names, const char *name);
extern bool same_names(List *a, List *b);

/* Sorts the list, and returns a new one without repetitions. */
extern List *sort_distinct(List *names);

/* Between lists of names and arrays in messages.  The names are not copied. */
extern List *words_as_names(const Word *words, int count);
extern Word *names_as_words(List *names, int32 *count);

/* Returns a sorted list, or NIL for a group of something other than consumers. */
extern List *subscribed_topics(const JoinGroupRequest *body);

#endif
