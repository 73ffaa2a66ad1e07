/*
 * commit_check.h
 *	  Whether a client may commit or fetch a group's offsets now.
 *
 * These run in the listener, in a transaction with the client's role.
 */
#ifndef TOPICS_KAFKA_COMMIT_CHECK_H
#define TOPICS_KAFKA_COMMIT_CHECK_H

#include "kafka/protocol/protocol.h"

typedef struct Committer
{
	const char *group;
	const char *member_id; /* empty or NULL for a client that is no member */
	const char *instance_id;
	int32		generation; /* or the member's epoch; -1 for a client that is no member */
	bool		transactional;
	bool		knows_epochs; /* its version has STALE_MEMBER_EPOCH and GROUP_ID_NOT_FOUND */
} Committer;

extern KafkaError check_committer(const Committer *committer, const CommitTopic *topics, int count);

/* A member of the consumer protocol says who it is in OffsetFetch too.  The id may be NULL. */
extern KafkaError check_fetcher(const char *name, const char *member_id, int32 epoch);

#endif
