/*
 * turn_note.c
 *	  A file in which a runner says which records its handler has.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"

#include "pipeline/turn_note.h"

/* Backups leave that directory out. */
static void
note_path(int slot, char *path)
{
	snprintf(path, MAXPGPATH, PG_STAT_TMP_DIR "/pg_topics_turn.%u.%d", MyDatabaseId, slot);
}

static size_t
note_size(const Taken *taken)
{
	return offsetof(Taken, lanes) + sizeof(TakenLane) * taken->nlanes;
}

void
turn_note_write(int slot, const Taken *taken)
{
	static const Taken nothing;
	static int		   file = -1;

	if (file < 0 && AcquireExternalFD())
	{
		char path[MAXPGPATH];

		note_path(slot, path);
		file = BasicOpenFile(path, O_WRONLY | O_CREAT | PG_BINARY);
		if (file < 0)
			ReleaseExternalFD();
	}
	if (taken == NULL)
		taken = &nothing;
	if (file >= 0 && pwrite(file, taken, note_size(taken), 0) < 0)
		elog(DEBUG1, "could not note a subscription's turn: %m");
}

bool
turn_note_take(int slot, Taken *taken)
{
	char	path[MAXPGPATH];
	int		file;
	ssize_t size;

	note_path(slot, path);
	file = BasicOpenFile(path, O_RDONLY | PG_BINARY);
	if (file < 0)
		return false;
	*taken = (Taken){0};
	size = read(file, taken, sizeof(Taken));
	close(file);
	unlink(path);
	return taken->nlanes > 0 && taken->nlanes <= MAX_LANES_PER_TURN &&
		   size >= (ssize_t) note_size(taken);
}
