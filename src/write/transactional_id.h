/*
 * transactional_id.h
 *	  The stored state of a Kafka producer's transactional id.
 *
 * It lies below the listener so that maintenance can end a transaction whose
 * time is up.  kafka/transactions/README.md explains the protocol.
 */
#ifndef TOPICS_TRANSACTIONAL_ID_H
#define TOPICS_TRANSACTIONAL_ID_H

#include "datatype/timestamp.h"

#include "util/bytes.h"

#define MAX_TRANSACTIONAL_ID_BYTES 1000

/* These are stored. */
typedef enum KafkaTransactionState
{
	TRANSACTION_EMPTY,
	TRANSACTION_OPEN,
	TRANSACTION_COMMITTED,
	TRANSACTION_ABORTED
} KafkaTransactionState;

typedef struct ProducerEpoch
{
	int64 producer_id;
	int16 epoch;
} ProducerEpoch;

#define NO_PRODUCER ((ProducerEpoch){-1, -1})

static inline bool
producers_are_equal(ProducerEpoch a, ProducerEpoch b)
{
	return a.producer_id == b.producer_id && a.epoch == b.epoch;
}

/* The newest connections that a producer has used, and the listener that numbered them. */
typedef struct UsedConnections
{
	int64 listener;
	int64 for_coordinator;
	int64 for_offsets;
} UsedConnections;

typedef struct TransactionalId
{
	const char			 *name;
	int64				  version; /* 0 until it is stored */
	Oid					  owner;
	ProducerEpoch		  current;
	ProducerEpoch		  last; /* the same producer before its latest epoch, or NO_PRODUCER */
	KafkaTransactionState state;
	int32				  timeout_ms;
	TimestampTz			  began;	/* of the latest transaction, or 0 */
	int32				  timeline; /* whose end may lose acknowledged writes, or 0 */
	UsedConnections		  connections;

	/* What the open transaction has joined by name, sorted, and its packed offsets. */
	int64 *partitions;
	int	   npartitions;
	Bytes  offsets;
} TransactionalId;

/* The producers of transactional ids have this bit, so that nobody can write as one without its id. */
#define TRANSACTIONAL_PRODUCER_BIT (INT64CONST(1) << 62)

extern ProducerEpoch new_producer(bool transactional);

/* Does not wait.  Whoever changes the id or adds to its transaction holds this until it commits. */
extern bool transactional_id_lock(const char *name);

/* The latest committed state, or NULL.  It lasts until the end of the transaction. */
extern TransactionalId *transactional_id_find(const char *name);

/* The same in the current memory context. */
extern TransactionalId *transactional_id_read(const char *name);

/*
 * Steps through all ids in descending order, from a NULL name.  The result has
 * no partitions or offsets, and is in the current memory context.
 */
extern TransactionalId *transactional_id_before(const char *name);

extern void transactional_id_store(TransactionalId *id);

/* The next three change *id, which the caller then stores. */
extern void transactional_id_begin(TransactionalId *id);

/* Decides the open transaction's batches, and forgets its offsets. */
extern void transactional_id_end(TransactionalId *id, bool commit);
extern void transactional_id_next_epoch(TransactionalId *id);

/* Aborts and fences, and stores that, if a failover may have lost some of the producer's writes. */
extern void transactional_id_survive_failover(TransactionalId *id);

/* The same if its open transaction has run out of time. */
extern void transactional_id_abort_if_overdue(TransactionalId *id);

/*
 * Deletes the ids that have been unused longest, if that is since before the given time
 * and they have no open transaction.  InvalidOid stands for any owner.
 */
extern void transactional_ids_forget(Oid owner, TimestampTz before, int most);
extern int	transactional_ids_count(Oid owner);

/* A walk over all ids, which aborts the transactions whose time is up.  It starts zeroed. */
typedef struct TimeoutSweep
{
	char		position[MAX_TRANSACTIONAL_ID_BYTES + 1];
	TimestampTz next_deadline; /* of those seen so far, or 0 */
} TimeoutSweep;

/* Goes on for at most this many ids, in the caller's transaction.  Returns true at the end. */
extern bool timeout_sweep_step(TimeoutSweep *sweep, int most);

/* As much of a sweep as one transaction should do.  Returns when to call again, or 0. */
extern TimestampTz transactional_ids_time_out(void);

#endif
