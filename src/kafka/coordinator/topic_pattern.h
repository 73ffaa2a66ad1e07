/*
 * topic_pattern.h
 *	  Matching topics' names against a client's pattern, in bounded time.
 */
#ifndef TOPICS_KAFKA_TOPIC_PATTERN_H
#define TOPICS_KAFKA_TOPIC_PATTERN_H

#include "nodes/pg_list.h"

#define NAMES_PER_MATCH 16

/*
 * Tries up to NAMES_PER_MATCH of the names from "first" on, and appends those that
 * match.  The pattern is in PostgreSQL's syntax.  Returns false if it is too costly.
 */
extern bool pattern_match(const text *pattern, List *names, int first, List **matches);

#endif
