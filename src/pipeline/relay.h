/*
 * relay.h
 *	  Carrying the captured changes of Citus's shards to a distributed topic.
 */
#ifndef TOPICS_RELAY_H
#define TOPICS_RELAY_H

#include "batch/batch.h"
#include "meta/topic.h"

/* The caller has opened the topic for writing.  The record's value is of the topic's type. */
extern void relay_record(const Topic *topic, const Record *record);

/* Keeps a shard from leaving this node before its changes have. */
extern void relay_pre_commit(void);

/* Raises 55000 unless every backend has our library, which relay_pre_commit depends on. */
extern void relay_check_preloaded(void);

#endif
