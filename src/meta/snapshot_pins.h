/*
 * snapshot_pins.h
 *	  Telling maintenance of the snapshots with which a backend reads topics.
 *
 * PostgreSQL shows others only a backend's oldest snapshot.  One that has a cursor
 * open, or runs a long function, can have newer ones, which see other segments.
 */
#ifndef TOPICS_SNAPSHOT_PINS_H
#define TOPICS_SNAPSHOT_PINS_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#define PINS_PER_BACKEND 8

typedef struct SnapshotPin
{
	TransactionId xmin;	  /* invalid if the pin stands for nothing */
	uint32		  serial; /* changes whenever the pin comes to stand for another snapshot */
	bool in_use; /* if not, its last query has ended, but a function may run another with it */
	TimestampTz pinned_at;
} SnapshotPin;

/* This can fail, so it comes before any hook is set. */
extern void snapshot_pins_init(void);

/* Keeps the segments that the snapshot sees, until the context is reset or deleted. */
extern void snapshot_pin(Snapshot snapshot, MemoryContext owner);

/* Copies the pins of the backend with that index in ProcGlobal->allProcs. */
extern void snapshot_pins_read(int backend, SnapshotPin *pins);

#endif
