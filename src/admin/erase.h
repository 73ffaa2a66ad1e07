/*
 * erase.h
 *	  What a mirror shares with topics.erase().
 */
#ifndef TOPICS_ERASE_H
#define TOPICS_ERASE_H

#include "meta/topic.h"

/*
 * Counts an erasure, removes the planner's samples, and has maintenance clear the
 * disk.  The topic is the latest, with at least ShareUpdateExclusiveLock.
 */
extern void note_erasure(const Topic *topic);

#endif
