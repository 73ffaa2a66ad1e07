/*
 * undo.h
 *	  Undoing changes to backend memory when a savepoint rolls back.
 */
#ifndef TOPICS_UNDO_H
#define TOPICS_UNDO_H

#include "nodes/pg_list.h"

/* What a chunk of state was before each open subtransaction first changed it. */
typedef struct Undo Undo;

/* Call before changing the state. */
extern void undo_save(Undo **undo, const void *state, size_t size);

/* The saved states, innermost first. */
extern List *undo_states(Undo *undo);

/* Call as each subtransaction ends.  Returns whether it restored the state. */
extern bool undo_end_subtransaction(Undo **undo, void *state, size_t size, bool commit);

#endif
