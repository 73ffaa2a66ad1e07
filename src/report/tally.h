/*
 * tally.h
 *	  Counting records by key and partition, within work_mem.
 */
#ifndef TOPICS_TALLY_H
#define TOPICS_TALLY_H

#include "util/bytes.h"

/* Some of a key's records, all in one partition. */
typedef struct Placement
{
	int32 records;
	int16 partition;
	bool  stray;
	uint8 matches; /* for strays, a bit for each partitioner that picks this partition */
} Placement;

typedef struct Tally Tally;

extern Tally *tally_begin(void);

/* Equal keys must come with equal hashes. */
extern void tally_add(Tally *tally, Bytes key, uint32 hash, Placement placement);

/*
 * Once all are added, returns each key once, and then that key's placements
 * in the order in which they came.  They are valid until the next key.
 */
extern bool				tally_next_key(Tally *tally, Bytes *key, uint32 *hash);
extern const Placement *tally_peek_placement(const Tally *tally);
extern void				tally_pass_placement(Tally *tally);

extern void tally_end(Tally *tally);

#endif
