/*
 * turn_note.h
 *	  A file in which a runner says which records its handler has.
 *
 * A handler may end its process, or crash the server, and shared memory would then
 * be gone.  The file is never flushed, and losing it costs one more attempt.
 */
#ifndef TOPICS_TURN_NOTE_H
#define TOPICS_TURN_NOTE_H

#include "pipeline/turn.h"

/* For the runner in that slot.  NULL says that it has no records. */
extern void turn_note_write(int slot, const Taken *taken);

/* Removes the slot's file.  Returns whether its runner left with records. */
extern bool turn_note_take(int slot, Taken *taken);

#endif
