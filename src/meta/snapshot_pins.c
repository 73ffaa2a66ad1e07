/*
 * snapshot_pins.c
 *	  Telling maintenance of the snapshots with which a backend reads topics.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "tcop/pquery.h"
#include "utils/snapmgr.h"

#include "meta/snapshot_pins.h"
#include "util/named_shmem.h"

/* Each has a serial in its upper half and an xmin in its lower.  Only its backend writes it. */
typedef struct SharedPins
{
	pg_atomic_uint64 pins[PINS_PER_BACKEND];
} SharedPins;

typedef struct LocalPin
{
	int			  users;
	TransactionId xmin;

	/* Under one xmax, the running transactions only get fewer, so these two name a snapshot. */
	TransactionId xmax;
	uint32		  running;
} LocalPin;

static LocalPin local_pins[PINS_PER_BACKEND];

static ExecutorStart_hook_type next_executor_start;

static void
init_pins(void *address, size_t size)
{
	SharedPins *backends = address;

	for (int i = 0; i < MaxBackends; i++)
	{
		for (int j = 0; j < PINS_PER_BACKEND; j++)
			pg_atomic_init_u64(&backends[i].pins[j], 0);
	}
}

static SharedPins *
pins_of(int backend)
{
	static SharedPins *backends;

	if (unlikely(backends == NULL))
		backends = dsm_segment_address(
			named_shmem_attach("pg_topics pins", sizeof(SharedPins) * MaxBackends, init_pins));
	return &backends[backend];
}

static pg_atomic_uint64 *
shared_pin(const LocalPin *pin)
{
	return &pins_of((int) (MyProc - ProcGlobal->allProcs))->pins[pin - local_pins];
}

static void
publish(const LocalPin *pin, bool renew)
{
	pg_atomic_uint64 *shared = shared_pin(pin);
	uint64			  serial = (pg_atomic_read_u64(shared) >> 32) + renew;

	pg_atomic_write_u64(shared, serial << 32 | pin->xmin);
}

static void
unpin(void *argument)
{
	LocalPin *pin = argument;

	if (--pin->users > 0)
		return;
	pin->xmin = InvalidTransactionId;
	publish(pin, false);
}

/* That one is the backend's oldest, which maintenance knows of anyway. */
static bool
is_transaction_snapshot(Snapshot snapshot)
{
	Snapshot first;

	if (!IsolationUsesXactSnapshot() || !FirstSnapshotSet)
		return false;
	first = GetTransactionSnapshot();
	return snapshot->xmax == first->xmax && snapshot->xcnt == first->xcnt;
}

void
snapshot_pin(Snapshot snapshot, MemoryContext owner)
{
	MemoryContextCallback *release;
	LocalPin			  *pin = local_pins;
	bool				   is_known;

	if (snapshot->takenDuringRecovery || is_transaction_snapshot(snapshot))
		return;
	release = MemoryContextAlloc(owner, sizeof(MemoryContextCallback));

	/* The last pin stands for all the snapshots that the others have no room for. */
	for (;; pin++)
	{
		is_known = pin->users > 0 && pin->xmax == snapshot->xmax && pin->running == snapshot->xcnt;
		if (is_known || pin->users == 0 || pin == &local_pins[PINS_PER_BACKEND - 1])
			break;
	}
	if (!is_known)
	{
		if (pin->users == 0 || TransactionIdPrecedes(snapshot->xmin, pin->xmin))
			pin->xmin = snapshot->xmin;
		pin->xmax = snapshot->xmax;
		pin->running = snapshot->xcnt;
		publish(pin, true);
	}
	pin->users++;
	release->func = unpin;
	release->arg = pin;
	MemoryContextRegisterResetCallback(owner, release);
}

/* A cursor may come to a topic long after it was opened, and through any function. */
static void
start_executor(QueryDesc *query, int flags)
{
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
	if (ActivePortal != NULL && ActivePortal->status == PORTAL_DEFINED &&
		ActivePortal->name[0] != '\0' && query->snapshot != InvalidSnapshot)
		snapshot_pin(query->snapshot, query->estate->es_query_cxt);
}

void
snapshot_pins_init(void)
{
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

void
snapshot_pins_read(int backend, SnapshotPin *pins)
{
	for (int i = 0; i < PINS_PER_BACKEND; i++)
	{
		uint64 pin = pg_atomic_read_u64(&pins_of(backend)->pins[i]);

		pins[i] = (SnapshotPin){.xmin = (TransactionId) pin, .serial = (uint32) (pin >> 32)};
	}
}
