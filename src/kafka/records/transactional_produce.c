/*
 * transactional_produce.c
 *	  Whether a producer may add to its transaction, and adding a batch to it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "kafka/process/encoding.h"
#include "kafka/process/lock_quota.h"
#include "kafka/records/topic_access.h"
#include "kafka/records/transactional_produce.h"
#include "write/kafka_transaction.h"

#define FIRST_ABORTABLE_VERSION 11
#define FIRST_JOINING_VERSION	12

char *
transactional_id_in_database(const char *utf8)
{
	char *name = database_string(utf8);

	if (name == NULL || name[0] == '\0' || strlen(name) > MAX_TRANSACTIONAL_ID_BYTES)
		return NULL;
	return name;
}

static bool
waits_for_standby(Client client)
{
	return client_commit_level(client) > SYNCHRONOUS_COMMIT_LOCAL_FLUSH &&
		   SyncRepStandbyNames != NULL && SyncRepStandbyNames[0] != '\0';
}

KafkaError
open_transactional_id(Request *request, const char *utf8, TransactionalId **id)
{
	const char *name = transactional_id_in_database(utf8);
	bool		known;

	if (name == NULL)
		return KAFKA_INVALID_REQUEST;
	if (!client_may_write(request->client))
		return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
	lock_quota_charge(1);
	if (!transactional_id_lock(name))
		return KAFKA_BUSY;

	*id = transactional_id_find(name);
	known = *id != NULL;
	if (!known)
	{
		*id = palloc(sizeof(TransactionalId));
		**id = (TransactionalId){name, 0, GetUserId(), NO_PRODUCER, NO_PRODUCER};
	}
	else if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum((*id)->owner)))
	{
		/* Its role has been dropped, so the name is free, but its transaction is not. */
		(*id)->owner = GetUserId();
		known = false;
	}
	else if (!has_privs_of_role(GetUserId(), (*id)->owner))
		return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;

	request->durability = DURABLE_AS_CONFIGURED;
	if (known)
		transactional_id_survive_failover(*id);
	(*id)->timeline = waits_for_standby(request->client) ? 0 : local_timeline();
	return known ? KAFKA_OK : KAFKA_INVALID_PRODUCER_ID_MAPPING;
}

KafkaError
check_producer(const TransactionalId *id, ProducerEpoch producer)
{
	if (producer.producer_id != id->current.producer_id)
		return KAFKA_INVALID_PRODUCER_ID_MAPPING;
	return producer.epoch == id->current.epoch ? KAFKA_OK : KAFKA_PRODUCER_FENCED;
}

bool
transaction_has_joined(const TransactionalId *id, int64 key)
{
	int low = 0;

	for (int high = id->npartitions; low < high;)
	{
		int middle = (low + high) / 2;

		if (id->partitions[middle] < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low < id->npartitions && id->partitions[low] == key;
}

KafkaError
transactional_admit(Request *request, const Topic *topic, int partition, const Batch *batch,
					TransactionalId **id)
{
	const char		*name = ((ProduceRequest *) request->body)->transactional_id;
	int16			 version = request->header.version;
	TransactionalId *opened = *id;
	KafkaError		 error = KAFKA_OK;

	if (name == NULL && batch_is_transactional(batch))
		return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;

	/* Such a batch would take a sequence from the transaction, whose own would pass for a repeat. */
	if (name == NULL)
		return batch->producer_id >= TRANSACTIONAL_PRODUCER_BIT ? KAFKA_INVALID_TXN_STATE
																: KAFKA_OK;
	if (opened == NULL)
		error = open_transactional_id(request, name, &opened);
	if (error == KAFKA_OK)
		error = check_producer(opened, (ProducerEpoch){batch->producer_id, batch->producer_epoch});
	if (error != KAFKA_OK)
		return error == KAFKA_PRODUCER_FENCED ? KAFKA_INVALID_PRODUCER_EPOCH : error;
	*id = opened;

	if (!batch_is_transactional(batch))
		return KAFKA_INVALID_TXN_STATE;
	if (version < FIRST_JOINING_VERSION)
	{
		if (transaction_has_joined(opened, partition_key(topic->id, partition)))
			return KAFKA_OK;
		return version < FIRST_ABORTABLE_VERSION ? KAFKA_INVALID_TXN_STATE
												 : KAFKA_TRANSACTION_ABORTABLE;
	}

	/* The batch itself shows that the partition has joined. */
	if (opened->state != TRANSACTION_OPEN)
	{
		transactional_id_begin(opened);
		transactional_id_store(opened);
	}
	return KAFKA_OK;
}

bool
transactional_starts_at_zero(const Request *request, const Batch *batch)
{
	return batch_is_transactional(batch) && request->header.version >= FIRST_JOINING_VERSION;
}

void
transactional_add_batch(const TransactionalId *id, const Writer *writer, int partition,
						int64 base_offset, const Batch *batch)
{
	if (!batch_is_transactional(batch))
		return;
	Assert(id->state == TRANSACTION_OPEN);
	kafka_transaction_add_batch(writer, partition, base_offset, batch, id->name, id->began);

	/* If a crash lost an acknowledged batch, the producer could commit the others without it. */
	ForceSyncCommit();
}
