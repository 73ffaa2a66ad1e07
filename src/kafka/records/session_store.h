/*
 * session_store.h
 *	  The partitions of each fetch session, within a bound on memory.
 */
#ifndef TOPICS_KAFKA_SESSION_STORE_H
#define TOPICS_KAFKA_SESSION_STORE_H

#include "kafka/server/connection.h"

/* A request with one of these epochs names all its partitions. */
#define FETCH_EPOCH_OPEN 0
#define FETCH_EPOCH_NONE (-1)

typedef struct SessionPartition
{
	FetchPartition wanted;
	int64		   high_watermark; /* these two as the client last heard them, or -1 */
	int64		   start_offset;
	bool		   forgotten; /* only within session_update */
} SessionPartition;

typedef struct SessionTopic
{
	char			 *name; /* NULL in a session that goes by ids */
	KafkaUuid		  id;
	SessionPartition *partitions; /* sorted */
	int				  npartitions;
	bool			  idle; /* as of "seen" */
	TopicCount		  seen;
} SessionTopic;

typedef struct FetchSession
{
	int32		  id;
	int32		  answered_epoch;
	bool		  by_id;
	uint64		  invalidations; /* the process's count, when its topics were found idle */
	SessionTopic *topics;		 /* sorted; each has a partition */
	int			  ntopics;

	Connection			 *connection;
	MemoryContext		  context;
	MemoryContextCallback on_delete;
	Size				  bytes;
	Millis				  used_at;
	dlist_node			  node;
} FetchSession;

/*
 * Replaces the connection's session with one of the request's partitions.
 * Returns NULL if there is no room, or if the request names something twice.
 */
extern FetchSession *session_open(Connection *connection, const FetchRequest *body, bool by_id);
extern void			 session_close(FetchSession *session);

/* Adds, changes and forgets partitions.  Closes the session and returns false for the same reasons. */
extern bool session_update(FetchSession *session, const FetchRequest *body);

/* Has the next response tell the client everything. */
extern void session_forget_answers(FetchSession *session);

/* These return NULL for one that is not there. */
extern SessionTopic		*session_topic(const FetchSession *session, const char *name, KafkaUuid id);
extern SessionPartition *session_partition(const SessionTopic *topic, int index);

#endif
