/*
 * snapshot_pins.c
 *	  Telling maintenance of the snapshots with which a backend reads topics.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "meta/snapshot_pins.h"
#include "util/named_shmem.h"

#define STATE_IN_USE	   (UINT64CONST(1) << 32)
#define STATE_SERIAL_SHIFT 33

/* Only its backend writes it. */
typedef struct SharedPin
{
	pg_atomic_uint64 state; /* from the top: a serial, STATE_IN_USE and an xmin */
	pg_atomic_uint64 pinned_at;
} SharedPin;

typedef struct LocalPin
{
	int			  users;
	uint32		  serial;
	TransactionId xmin;

	/* Under one xmax, the running transactions only get fewer, so these two name a snapshot. */
	TransactionId xmax;
	uint32		  running;
} LocalPin;

static LocalPin	  local_pins[PINS_PER_BACKEND];
static SharedPin *my_pins;

static ExecutorStart_hook_type next_executor_start;

static void
init_pins(void *address, size_t size)
{
	SharedPin *pins = address;

	for (size_t i = 0; i < size / sizeof(SharedPin); i++)
	{
		pg_atomic_init_u64(&pins[i].state, 0);
		pg_atomic_init_u64(&pins[i].pinned_at, 0);
	}
}

static SharedPin *
pins_of(int backend)
{
	static SharedPin *pins;

	if (unlikely(pins == NULL))
		pins = dsm_segment_address(named_shmem_attach(
			"pg_topics pins", sizeof(SharedPin) * PINS_PER_BACKEND * MaxBackends, init_pins));
	return &pins[backend * PINS_PER_BACKEND];
}

static void
publish(const LocalPin *pin)
{
	pg_atomic_write_u64(&my_pins[pin - local_pins].state,
						(uint64) pin->serial << STATE_SERIAL_SHIFT |
							(pin->users > 0 ? STATE_IN_USE : 0) | pin->xmin);
}

static void
unpin(void *argument)
{
	LocalPin *pin = argument;

	if (--pin->users == 0)
		publish(pin);
}

/* This also clears what an earlier process has left in our place. */
static void
forget_released_pins(void)
{
	for (LocalPin *pin = local_pins; pin < local_pins + PINS_PER_BACKEND; pin++)
	{
		if (pin->users == 0)
		{
			pin->xmin = InvalidTransactionId;
			publish(pin);
		}
	}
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

static LocalPin *
pin_for(Snapshot snapshot)
{
	LocalPin *last = &local_pins[PINS_PER_BACKEND - 1];
	LocalPin *pin;

	for (pin = local_pins; pin <= last; pin++)
	{
		if (pin->xmin == snapshot->xmin && pin->xmax == snapshot->xmax &&
			pin->running == snapshot->xcnt)
			return pin;
	}
	forget_released_pins();

	/* The last pin stands for all the snapshots that the others have no room for. */
	pin = local_pins;
	while (pin->users > 0 && pin < last)
		pin++;
	if (pin->users == 0)
	{
		pg_atomic_write_u64(&my_pins[pin - local_pins].pinned_at, GetCurrentTimestamp());
		pg_write_barrier();
	}
	if (pin->users == 0 || TransactionIdPrecedes(snapshot->xmin, pin->xmin))
		pin->xmin = snapshot->xmin;
	pin->xmax = snapshot->xmax;
	pin->running = snapshot->xcnt;
	pin->serial++;
	return pin;
}

void
snapshot_pin(Snapshot snapshot, MemoryContext owner)
{
	MemoryContextCallback *release;
	LocalPin			  *pin;

	if (!IsUnderPostmaster || snapshot->snapshot_type != SNAPSHOT_MVCC ||
		snapshot->takenDuringRecovery || is_transaction_snapshot(snapshot))
		return;
	if (unlikely(my_pins == NULL))
		my_pins = pins_of((int) (MyProc - ProcGlobal->allProcs));
	release = MemoryContextAlloc(owner, sizeof(MemoryContextCallback));
	pin = pin_for(snapshot);
	pin->users++;
	publish(pin);
	release->func = unpin;
	release->arg = pin;
	MemoryContextRegisterResetCallback(owner, release);
}

/* Any query may come to a topic long after it began, through a function. */
static void
start_executor(QueryDesc *query, int flags)
{
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
	if (query->snapshot != InvalidSnapshot)
		snapshot_pin(query->snapshot, query->estate->es_query_cxt);
}

void
snapshot_pins_init(void)
{
	/* The query that loads the library may be past the hook already. */
	if (IsTransactionState() && ActiveSnapshotSet())
		snapshot_pin(GetActiveSnapshot(), TopTransactionContext);
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

void
snapshot_pins_read(int backend, SnapshotPin *pins)
{
	for (int i = 0; i < PINS_PER_BACKEND; i++)
	{
		SharedPin *shared = &pins_of(backend)[i];
		uint64	   state = pg_atomic_read_u64(&shared->state);

		/* The time can only be of a later pin, and then this one has been given up. */
		pg_read_barrier();
		pins[i] = (SnapshotPin){.xmin = (TransactionId) state,
								.serial = (uint32) (state >> STATE_SERIAL_SHIFT),
								.in_use = (state & STATE_IN_USE) != 0,
								.pinned_at = (TimestampTz) pg_atomic_read_u64(&shared->pinned_at)};
	}
}
