/*
 * undo.c
 *	  Undoing changes to backend memory when a savepoint rolls back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "util/undo.h"

struct Undo
{
	int	  level;
	Undo *outer;
	char  state[FLEXIBLE_ARRAY_MEMBER];
};

static int
saved_level(const Undo *undo)
{
	return undo != NULL ? undo->level : 1;
}

void
undo_save(Undo **undo, const void *state, size_t size)
{
	int	  level = GetCurrentTransactionNestLevel();
	Undo *saved;

	if (saved_level(*undo) >= level)
		return;
	saved = MemoryContextAlloc(TopTransactionContext, offsetof(Undo, state) + size);
	saved->level = level;
	saved->outer = *undo;
	memcpy(saved->state, state, size);
	*undo = saved;
}

List *
undo_states(Undo *undo)
{
	List *states = NIL;

	for (; undo != NULL; undo = undo->outer)
		states = lappend(states, undo->state);
	return states;
}

bool
undo_end_subtransaction(Undo **undo, void *state, size_t size, bool commit)
{
	int	  level = GetCurrentTransactionNestLevel();
	Undo *saved = *undo;

	if (saved == NULL || saved->level < level)
		return false;
	if (commit && saved_level(saved->outer) < level - 1)
	{
		saved->level = level - 1;
		return false;
	}
	if (!commit)
		memcpy(state, saved->state, size);
	*undo = saved->outer;
	pfree(saved);
	return !commit;
}
