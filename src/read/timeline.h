/*
 * timeline.h
 *	  Where a failover cut each partition's log.
 */
#ifndef TOPICS_TIMELINE_H
#define TOPICS_TIMELINE_H

#include "access/xlogdefs.h"

#include "read/reader.h"

/* The one that the server writes, or on a standby replays. */
extern TimeLineID current_timeline(void);

/* Call it before giving out any offset of the topic. */
extern void timeline_note_write(Topic *topic);

/*
 * For an earlier timeline in the server's history: offsets below the result
 * mean what they meant there, and the others may have been given out again.
 */
extern int64 timeline_end(Reader *reader, int partition, TimeLineID timeline);

#endif
