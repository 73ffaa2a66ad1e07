/*
 * failure.h
 *	  Noting in a lane's position that a handler has failed.
 *
 * Each runs a transaction of its own, and returns its error or NULL.
 */
#ifndef TOPICS_FAILURE_H
#define TOPICS_FAILURE_H

#include "pipeline/turn.h"

/* Counts an attempt for the turn's first record, which is retried later or becomes a dead letter. */
extern ErrorData *failure_count(Turn *turn, ErrorData *error);

/* For a turn whose process ended.  One record is blamed; several will each be tried alone. */
extern ErrorData *failure_of_worker(const Taken *taken);

#endif
