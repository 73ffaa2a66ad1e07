/*
 * registry.c
 *	  What other processes can know of the listener's connections.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "kafka/process/registry.h"
#include "kafka/process/settings.h"

/* A request starts with its key, version and correlation id, and the length of its client id. */
#define CLIENT_ID_AT 10

typedef struct Entry
{
	slock_t			 mutex;
	bool			 terminated;
	ConnectionStatus status;
} Entry;

typedef struct Registry
{
	int64			 last_number;
	Latch			*listener; /* set before any entry is used */
	pg_atomic_uint32 size;
	pg_atomic_uint32 has_terminations;
	Entry			 entries[FLEXIBLE_ARRAY_MEMBER];
} Registry;

static Registry				  *registry;
static shmem_request_hook_type previous_request_hook;
static shmem_startup_hook_type previous_startup_hook;

static Size
registry_bytes(void)
{
	return add_size(offsetof(Registry, entries),
					mul_size(kafka_settings.max_connections, sizeof(Entry)));
}

static void
request_memory(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();
	RequestAddinShmemSpace(registry_bytes());
}

static void
attach_memory(void)
{
	bool found;

	if (previous_startup_hook != NULL)
		previous_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	registry = ShmemInitStruct("pg_topics Kafka connections", registry_bytes(), &found);
	if (!found)
	{
		registry->last_number = 0;
		pg_atomic_init_u32(&registry->size, 0);
		pg_atomic_init_u32(&registry->has_terminations, 0);
		for (int slot = 0; slot < kafka_settings.max_connections; slot++)
		{
			registry->entries[slot].status.number = 0;
			SpinLockInit(&registry->entries[slot].mutex);
		}
	}
	LWLockRelease(AddinShmemInitLock);
}

void
registry_init(void)
{
	previous_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

static void
close_all(int code, Datum unused)
{
	for (int slot = 0; slot < registry_size(); slot++)
		registry_close(slot);
}

void
registry_start(void)
{
	registry->listener = MyLatch;
	before_shmem_exit(close_all, 0);
}

static Entry *
lock_entry(int slot)
{
	Entry *entry = &registry->entries[slot];

	SpinLockAcquire(&entry->mutex);
	return entry;
}

void
registry_open(int slot, const SockAddr *address, bool tls)
{
	ConnectionStatus status = {++registry->last_number, *address, tls, GetCurrentTimestamp()};
	Entry			*entry = lock_entry(slot);

	entry->status = status;
	entry->terminated = false;
	SpinLockRelease(&entry->mutex);
	if (slot >= registry_size())
		pg_atomic_write_u32(&registry->size, slot + 1);
}

void
registry_close(int slot)
{
	Entry *entry = lock_entry(slot);

	entry->status.number = 0;
	SpinLockRelease(&entry->mutex);
}

void
registry_note_login(int slot, Oid role, const char *method)
{
	Entry *entry = lock_entry(slot);

	entry->status.role = role;
	strlcpy(entry->status.method, method, sizeof(entry->status.method));
	SpinLockRelease(&entry->mutex);
}

static int16
read_int16(const char *bytes)
{
	return (int16) ((uint8) bytes[0] << 8 | (uint8) bytes[1]);
}

/* The frame has not been checked yet. */
void
registry_note_request(int slot, Bytes frame)
{
	TimestampTz now = GetCurrentTimestamp();
	int			length;
	Entry	   *entry;

	if (frame.len < CLIENT_ID_AT)
		return;
	length = Min(read_int16(frame.data + CLIENT_ID_AT - 2), frame.len - CLIENT_ID_AT);
	length = Max(0, Min(length, SHOWN_CLIENT_ID_BYTES));

	entry = lock_entry(slot);
	entry->status.requests++;
	entry->status.last_key = read_int16(frame.data);
	entry->status.last_request_at = now;
	entry->status.client_id_len = (int16) length;
	memcpy(entry->status.client_id, frame.data + CLIENT_ID_AT, length);
	SpinLockRelease(&entry->mutex);
}

void
registry_note_bytes(int slot, int64 received, int64 sent)
{
	Entry *entry = lock_entry(slot);

	entry->status.bytes_received += received;
	entry->status.bytes_sent += sent;
	SpinLockRelease(&entry->mutex);
}

bool
registry_take_terminations(void)
{
	return pg_atomic_exchange_u32(&registry->has_terminations, 0) != 0;
}

bool
registry_is_terminated(int slot)
{
	Entry *entry = lock_entry(slot);
	bool   terminated = entry->terminated;

	SpinLockRelease(&entry->mutex);
	return terminated;
}

int
registry_size(void)
{
	return registry != NULL ? (int) pg_atomic_read_u32(&registry->size) : 0;
}

bool
registry_read(int slot, ConnectionStatus *status)
{
	Entry *entry = lock_entry(slot);

	*status = entry->status;
	SpinLockRelease(&entry->mutex);
	return status->number != 0;
}

bool
registry_terminate(int slot, const ConnectionStatus *seen)
{
	Entry *entry = lock_entry(slot);
	bool   unchanged = entry->status.number == seen->number && entry->status.role == seen->role;

	entry->terminated |= unchanged;
	SpinLockRelease(&entry->mutex);
	if (unchanged)
	{
		pg_atomic_exchange_u32(&registry->has_terminations, 1);
		SetLatch(registry->listener);
	}
	return unchanged;
}
