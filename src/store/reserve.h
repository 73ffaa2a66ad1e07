/*
 * reserve.h
 *	  Disk space that is kept back, because freeing space takes some first.
 */
#ifndef TOPICS_RESERVE_H
#define TOPICS_RESERVE_H

/* Each may draw more of the reserve than the one before. */
typedef enum RoomPurpose
{
	ROOM_FOR_WORKER, /* a write has failed, and a worker must be able to start */
	ROOM_TO_PREPARE, /* for a step that may lead to space being freed some time */
	ROOM_TO_FREE	 /* for one that frees it now */
} RoomPurpose;

/* What is left on the file system of that path; PG_INT64_MAX if that is unknown. */
extern int64 disk_free_bytes(const char *path);

/* Whether the database's file system has less space left than the reserve would give. */
extern bool disk_is_short(void);

/*
 * Gives up some of the reserve, if the disk is too full for a change of the
 * catalog.  Raises no error once reserve_check_write has run.
 */
extern void reserve_make_room(RoomPurpose purpose);

/* Raises 53100 for a moment after that, so that producers do not take the room. */
extern void reserve_check_write(void);

/* Takes back what was drawn, as far as there is space to spare. */
extern void reserve_refill(void);
extern void reserve_remove(void);

#endif
