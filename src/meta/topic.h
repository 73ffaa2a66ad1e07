/*
 * topic.h
 *	  Looking up a topic, locking its topic table and checking privileges.
 */
#ifndef TOPICS_TOPIC_H
#define TOPICS_TOPIC_H

#include "catalog/pg_type_d.h"
#include "datatype/timestamp.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/snapshot.h"

#include "meta/options.h"
#include "partitioner/partitioner.h"

#define MAX_TOPIC_NAME_BYTES 249

#define CLEANUP_DELETE	0x1
#define CLEANUP_COMPACT 0x2

typedef enum Compression
{
	COMPRESSION_NONE,
	COMPRESSION_LZ4,
	COMPRESSION_ZSTD,
	COMPRESSION_GZIP,
	COMPRESSION_SNAPPY
} Compression;

/* Durations are in microseconds. */
typedef struct TopicConfig
{
	int64 partitioner; /* a Partitioner */
	int64 compression; /* a Compression */
	int64 max_record_bytes;
	int64 retention;	   /* or OPTION_UNSET */
	int64 retention_bytes; /* or OPTION_UNSET */
	int64 retain_unread;
	int64 auto_create_groups;
	int64 index_keys;
	int64 cleanup;
	int64 tombstone_retention;
	int64 compaction_lag;
	int64 max_compaction_lag; /* or OPTION_UNSET */
	int64 compaction_dirty_percent;
	int64 segment_bytes; /* or OPTION_UNSET: see maintenance/limits.h */
	int64 segment_age;	 /* likewise */
	int64 append_time;	 /* timestamp_type is "append" */

	/* These limit only Kafka's producers. */
	int64 max_timestamp_age; /* or OPTION_UNSET */
	int64 max_timestamp_lead;
	int64 max_decompressed_bytes;
} TopicConfig;

extern const Option topic_options[];

typedef struct Segment
{
	int64		id;
	int64		position;
	int			partitions;	   /* what its keys were hashed over */
	int64	   *start_offsets; /* it ends where the next segment starts */
	TimestampTz created_at;
	TimestampTz sealed_at;		 /* 0 for the active one */
	int64		max_timestamp;	 /* PG_INT64_MAX for the active one */
	bool		keys_indexed;	 /* see store/key_index.h */
	TimestampTz leftovers_since; /* 0 unless it has rows of a partition that has moved away */
	Oid			relid;			 /* found by segment_open */
} Segment;

typedef struct Resize
{
	int			from_partitions;
	int			to_partitions;
	bool		preserve_order;
	int64	   *end_offsets; /* of the epoch that it ended */
	TimestampTz resized_at;
} Resize;

/* Keys move only between partitions that are equal modulo this, the counts' gcd. */
extern int resize_residues(const Resize *resize);

/* Where a topic's records are.  Every array of offsets has "width" elements. */
typedef struct Layout
{
	int		 partitions; /* that take writes */
	int		 width;		 /* the most that there have ever been */
	int64	*start_offsets;
	int64	*lost_below; /* a position below this has lost a record */
	int		 nsegments;	 /* oldest first; 0 if the snapshot predates the topic */
	Segment *segments;
	int		 nresizes; /* so also the current epoch */
	Resize	*resizes;
	bool	 cached; /* and so lasts until the transaction ends */

	/* See placement.h. */
	int64 *owners; /* NULL unless the topic is distributed */
	int	   local_node;
	int64 *epoch_bases; /* what Kafka's leader epochs add to the owner's timeline */

	/* See read/erased.h. */
	int64		erasures;	   /* how many there have ever been */
	TimestampTz erasing_since; /* 0 unless one has yet to leave the disk */
} Layout;

/* Never changes, and stays valid until the end of the transaction. */
typedef struct Topic
{
	int32		  id;
	char		 *name;
	Oid			  relid;
	Oid			  write_gate; /* see writer.c */
	Oid			  key_type;
	Oid			  value_type;
	TimestampTz	  created_at;
	Jsonb		 *stored_config;
	TopicConfig	  config;
	Layout		  layout; /* the latest */
	TransactionId layout_xmin;
	TransactionId timeline_noted_by; /* a cache of timeline.c's; frozen once committed */
} Topic;

/* Each names a privilege and the lock on the topic table that goes with it. */
typedef enum TopicAccess
{
	TOPIC_DESCRIBE, /* SELECT, INSERT or ownership; AccessShareLock */
	TOPIC_READ,		/* SELECT; AccessShareLock */
	TOPIC_WRITE,	/* INSERT; RowExclusiveLock */
	TOPIC_ADMIN		/* ownership; ShareUpdateExclusiveLock */
} TopicAccess;

extern void topic_cache_init(void);

/* The latest state, with no lock or check; NULL if there is no such topic. */
extern Topic *topic_find(const char *name);
extern Topic *topic_find_by_id(int32 id);
extern Topic *topic_find_by_relid(Oid relid);

/*
 * Frees the topics that were loaded since the mark and have been replaced.  Nothing
 * that was opened or written since then may still be in use.
 */
extern uint64 topic_cache_mark(void);
extern void	  topic_cache_release(uint64 mark);

/* The ids of all topics, in order of name. */
extern List *topic_list_ids(void);

extern bool topic_allows(const Topic *topic, Oid role, TopicAccess access);
extern void topic_check_access(const Topic *topic, Oid role, TopicAccess access);

/*
 * Locks the topic table and returns the topic's state as of then.  Returns NULL,
 * with no lock, if it was dropped, or if the lock is busy and !wait.
 */
extern Topic *topic_lock(const Topic *topic, LOCKMODE mode, bool wait);

/* Finds and checks, with no lock, or raises an error. */
extern Topic *topic_get(const char *name, Oid role, TopicAccess access);

/* Finds, checks and locks for the current user, or raises an error. */
extern Topic *topic_open(const char *name, TopicAccess access);
extern Topic *topic_open_as(const char *name, Oid role, TopicAccess access);
extern Topic *topic_open_arg(FunctionCallInfo fcinfo, int n, TopicAccess access);

/* topic_lock sets it, and the end of the transaction clears it. */
extern bool transaction_has_used_topics;

/* Call when a transaction ends or a subtransaction aborts. */
extern void topic_locks_released(void);

/* Raises the error for a topic that is unknown, or that a dump is being loaded into. */
extern void topic_not_found(const char *name) __attribute__((noreturn));

/* Raises 22023 unless 0 <= partition < limit. */
extern void topic_check_partition(const Topic *topic, int partition, int limit);

/* At least as new as any snapshot taken so far; raises an error if it was dropped. */
extern Topic *topic_latest(const Topic *topic);

/*
 * The layout that goes with a snapshot.  Its segments stay for as long as the
 * current memory context, so a reader is never caught between two layouts.
 */
extern const Layout *topic_layout(const Topic *topic, Snapshot snapshot);

/*
 * Call after any change to the topic's rows in topic, segment or resize,
 * holding at least ShareUpdateExclusiveLock on the topic table.
 */
extern void topic_changed(const Topic *topic);

/* In topic_load.c, for the cache.  The column is "id", "name" or "relation". */
typedef enum TopicKey
{
	TOPIC_BY_ID,
	TOPIC_BY_NAME,
	TOPIC_BY_RELATION
} TopicKey;

extern Topic *topic_load(TopicKey key, Datum value, Snapshot snapshot);

#endif
