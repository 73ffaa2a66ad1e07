/*
 * reserve.c
 *	  Disk space that is kept back, because freeing space takes some first.
 *
 * Detaching a segment adds rows to the catalog, and a roll makes a table.  So each
 * database with topics has a file that can be cut short.  It is named like a
 * temporary file, which backups, pg_rewind and pg_checksums pass over.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/file_utils.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/timestamp.h"

#include "store/reserve.h"
#include "store/shmem.h"

/* A roll that splits a page of every index that it touches takes less than this. */
#define ROOM_BYTES	  ((int64) 512 * 1024)
#define RESERVE_BYTES (8 * ROOM_BYTES)

#define WRITE_PAUSE USECS_PER_SEC

static const int64 least_left[] = {[ROOM_FOR_WORKER] = RESERVE_BYTES - ROOM_BYTES,
								   [ROOM_TO_PREPARE] = RESERVE_BYTES / 2,
								   [ROOM_TO_FREE] = 0};

static const char *
reserve_path(void)
{
	static char path[MAXPGPATH];

	if (path[0] == '\0')
		snprintf(path, sizeof(path), "%s/" PG_TEMP_FILE_PREFIX "_pg_topics_reserve", DatabasePath);
	return path;
}

static int64
reserve_bytes(void)
{
	struct stat file;

	return stat(reserve_path(), &file) == 0 ? file.st_size : 0;
}

int64
disk_free_bytes(const char *path)
{
	struct statvfs disk;

	if (statvfs(path, &disk) != 0)
		return PG_INT64_MAX;
	return (int64) disk.f_bavail * (int64) disk.f_frsize;
}

static int64
free_bytes(void)
{
	return disk_free_bytes(DatabasePath);
}

bool
disk_is_short(void)
{
	return free_bytes() < RESERVE_BYTES;
}

void
reserve_make_room(RoomPurpose purpose)
{
	int64 lacking = ROOM_BYTES - free_bytes();
	int64 size;
	int64 wanted;

	if (lacking <= 0)
		return;
	size = reserve_bytes();
	wanted = Max(size - lacking, least_left[purpose]);
	if (wanted >= size)
		return;
	pg_atomic_write_u64(&shared_state()->writes_paused_until, GetCurrentTimestamp() + WRITE_PAUSE);
	if (truncate(reserve_path(), wanted) != 0)
		ereport(LOG, (errcode_for_file_access(),
					  errmsg("could not truncate file \"%s\": %m", reserve_path())));
}

void
reserve_check_write(void)
{
	pg_atomic_uint64 *paused_until = &shared_state()->writes_paused_until;
	uint64			  until = pg_atomic_read_u64(paused_until);

	if (likely(until == 0))
		return;
	if (GetCurrentTimestamp() >= (TimestampTz) until)
		pg_atomic_compare_exchange_u64(paused_until, &until, 0);
	else if (free_bytes() < 2 * ROOM_BYTES)
		ereport(ERROR, (errcode(ERRCODE_DISK_FULL),
						errmsg("could not write to a topic because the disk is full"),
						errhint("Lower a topic's retention, or call topics.delete_records() or "
								"topics.drop_topic().")));
}

/* A failure only leaves the reserve smaller, until the next call. */
void
reserve_refill(void)
{
	int64 size = reserve_bytes();
	int64 wanted;
	char *zeros;
	int	  file;

	if (size >= RESERVE_BYTES)
		return;
	wanted = size + Min(RESERVE_BYTES - size, free_bytes() - 2 * ROOM_BYTES);
	if (wanted <= size)
		return;
	zeros = palloc0(wanted - size);
	file = OpenTransientFile(reserve_path(), O_WRONLY | O_CREAT | PG_BINARY);
	if (file < 0 || pwrite(file, zeros, wanted - size, size) < 0)
		ereport(DEBUG1, (errcode_for_file_access(),
						 errmsg("could not write file \"%s\": %m", reserve_path())));
	if (file >= 0)
		CloseTransientFile(file);
	pfree(zeros);
}

void
reserve_remove(void)
{
	unlink(reserve_path());
}
