/*
 * job.h
 *	  What passes between the listener and a worker.
 *
 * They share two message queues.  Each job gets one reply, and one
 * sender's jobs take effect and are answered in order.  An empty message only
 * wakes the worker.
 *
 * A large job crosses in parts, each behind a copy of its header, so that other
 * senders' jobs can pass it.
 */
#ifndef TOPICS_KAFKA_JOB_H
#define TOPICS_KAFKA_JOB_H

#include "kafka/process/request.h"

typedef enum Pool
{
	POOL_PRODUCE, /* here and next, jobs share a transaction and wait for no lock */
	POOL_GROUP,
	POOL_ADMIN, /* from here on, a worker has one job, which makes its transactions */
	POOL_LOGIN,
	POOL_RELAY, /* here and next, it may wait for other nodes */
	POOL_SURVEY,
	POOL_COUNT
} Pool;

static inline bool
pool_shares_commits(Pool pool)
{
	return pool == POOL_PRODUCE || pool == POOL_GROUP;
}

/* The reply queue comes first in the shared memory; the job queue has the rest. */
#define REPLY_QUEUE_BYTES ((Size) 128 * 1024)

/* What a worker needs for a job besides its content. */
#define JOB_OVERHEAD_BYTES 8192

typedef enum JobKind
{
	JOB_REQUEST, /* these two are followed by the content of a frame */
	JOB_BARE_TOKEN,
	JOB_MEMBER_LIST,   /* followed by a GroupMembers */
	JOB_GROUP_CHANGES, /* followed by a GroupChanges */
	JOB_LOOK_UP_PEER,  /* see auth/peer.c */
	JOB_SURVEY,		   /* see relay/survey.c */
	JOB_EXPIRE_PRODUCERS
} JobKind;

typedef struct JobHeader
{
	JobKind kind;
	uint64	sender; /* a ConnectionId, or for a member list the hash of its group's name */
	Client	client;
	Millis	received_at;
	Micros	cost; /* from the sender's last reply */
	int32	size; /* of the whole content; the pool sets it */
	bool	relayed;

	ResizeNews news;
} JobHeader;

/* Followed by the response's frame, if there is one. */
typedef struct ReplyHeader
{
	JobKind kind;
	Outcome outcome;
	uint64	sender;
	int32	request_bytes;
	Micros	cost;

	TopicBits stale_topics;
} ReplyHeader;

#endif
