/*
 * redrive.h
 *	  Giving a group's dead letters back to it.
 */
#ifndef TOPICS_REDRIVE_H
#define TOPICS_REDRIVE_H

#include "group/position_store.h"

/*
 * Puts the partition's lanes at its first redriven record, if it has any, with
 * no attempts counted.  The caller has started a new generation of the group.
 */
extern void redrive_restart_lanes(PositionStore *store, int partition);

/* For a topic that is being dropped: a later one of its name is read from its start. */
extern void redrive_forget_topic(int32 topic_id);

#endif
