/*
 * pending_offsets.h
 *	  Offsets that a group gets if an open Kafka transaction commits.
 */
#ifndef TOPICS_PENDING_OFFSETS_H
#define TOPICS_PENDING_OFFSETS_H

#include "nodes/bitmapset.h"

#include "group/group.h"
#include "write/transactional_id.h"

typedef struct PendingOffset
{
	int32 group_id;
	int32 partition;
	int64 offset;
	int32 leader_epoch;
	int32 metadata_bytes;
	char  metadata[FLEXIBLE_ARRAY_MEMBER];
} PendingOffset;

extern PendingOffset *pending_offset_new(int32 group_id, int partition, int64 offset,
										 int32 leader_epoch, Bytes metadata);

/* What it adds to TransactionalId.offsets. */
extern int pending_offset_size(const PendingOffset *offset);

/* Takes the first offset from packed ones.  Returns NULL if they are damaged. */
extern PendingOffset *pending_offset_read(Bytes *packed);

/* In order of group and partition. */
extern List *pending_offsets_unpack(const TransactionalId *id);

/* Adds to id->offsets.  Of two for one partition, the later counts.  The caller stores the id. */
extern void pending_offsets_add(TransactionalId *id, List *added);

/* Call it in the commit that gives the group the id's offsets, with the group's lock. */
extern void pending_offsets_applied(const TransactionalId *id, int32 group_id);

/*
 * The partitions for which some open transaction has an offset.  Call it before
 * reading the positions, or a commit in between would go unnoticed by both.
 */
extern Bitmapset *pending_offset_partitions(const ConsumerGroup *group);

#endif
