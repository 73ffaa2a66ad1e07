/*
 * topic_access.c
 *	  Privileges and locks on a topic, both of which rest on its topic table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "meta/placement.h"
#include "meta/tables.h"
#include "util/args.h"

static const LOCKMODE access_locks[] = {
	[TOPIC_DESCRIBE] = AccessShareLock,
	[TOPIC_READ] = AccessShareLock,
	[TOPIC_WRITE] = RowExclusiveLock,
	[TOPIC_ADMIN] = ShareUpdateExclusiveLock,
};

bool transaction_has_used_topics;

/* The topic last opened for writing, so that a run of produce calls opens it once. */
static struct
{
	Topic *topic;
	size_t name_length;
	Oid	   user;
	uint64 catalog_changes;
} last_written;

static bool
has_privilege(const Topic *topic, Oid role, AclMode mode)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(topic->relid, role, mode, &is_missing) == ACLCHECK_OK;
}

static bool
is_owner(const Topic *topic, Oid role)
{
	Oid owner = GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(topic->relid));

	return OidIsValid(owner) && has_privs_of_role(role, owner);
}

bool
topic_allows(const Topic *topic, Oid role, TopicAccess access)
{
	switch (access)
	{
		case TOPIC_DESCRIBE:
			return has_privilege(topic, role, ACL_SELECT | ACL_INSERT) || is_owner(topic, role);
		case TOPIC_READ:
			return has_privilege(topic, role, ACL_SELECT);
		case TOPIC_WRITE:
			return has_privilege(topic, role, ACL_INSERT);
		case TOPIC_ADMIN:
			return is_owner(topic, role);
	}
	return false;
}

void
topic_check_access(const Topic *topic, Oid role, TopicAccess access)
{
	char *relation;

	if (topic_allows(topic, role, access))
		return;
	relation = get_rel_name(topic->relid);
	if (relation == NULL)
		topic_not_found(topic->name);
	if (access == TOPIC_ADMIN)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of topic \"%s\"", topic->name),
						errhint("The topic's owner is the owner of table %s.",
								quote_qualified_identifier(TOPIC_SCHEMA, relation))));
	ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied for topic \"%s\"", topic->name),
					errhint("Its owner can run GRANT %s ON %s TO %s.",
							access == TOPIC_WRITE ? "INSERT" : "SELECT",
							quote_qualified_identifier(TOPIC_SCHEMA, relation),
							quote_identifier(GetUserNameFromId(role, false)))));
}

Topic *
topic_lock(const Topic *topic, LOCKMODE mode, bool wait)
{
	Topic *locked;

	if (wait)
		LockRelationOid(topic->relid, mode);
	else if (!ConditionalLockRelationOid(topic->relid, mode))
		return NULL;

	transaction_has_used_topics = true;
	locked = topic_find_by_relid(topic->relid);
	if (locked == NULL)
		UnlockRelationOid(topic->relid, mode);
	return locked;
}

Topic *
topic_get(const char *name, Oid role, TopicAccess access)
{
	Topic *topic = topic_find(name);

	if (topic == NULL)
		topic_not_found(name);
	topic_check_access(topic, role, access);
	return topic;
}

Topic *
topic_open(const char *name, TopicAccess access)
{
	return topic_open_as(name, GetUserId(), access);
}

Topic *
topic_open_as(const char *name, Oid role, TopicAccess access)
{
	for (;;)
	{
		uint64 changes = catalog_changes;

		/* Check first, so that a stranger cannot queue for the lock. */
		Topic *topic = topic_get(name, role, access);

		/* Kafka's workers have short transactions, and producers to serve. */
		if (access == TOPIC_READ && MyBackendType != B_BG_WORKER)
			pass_consumer_gate(topic, true);
		topic = topic_lock(topic, access_locks[access], true);
		if (topic == NULL)
			continue; /* dropped, and perhaps made again */
		if (changes != catalog_changes)
			topic_check_access(topic, role, access);
		return topic;
	}
}

Topic *
topic_open_arg(FunctionCallInfo fcinfo, int n, TopicAccess access)
{
	text  *name = DatumGetTextPP(required_arg(fcinfo, n, "topic"));
	size_t length = VARSIZE_ANY_EXHDR(name);
	uint64 changes = catalog_changes;
	Topic *topic = last_written.topic;

	if (access != TOPIC_WRITE)
	{
		topic = topic_open(text_to_cstring(name), access);
		topic_note_call(topic, fcinfo);
		return topic;
	}

	if (topic != NULL && last_written.catalog_changes == changes &&
		last_written.user == GetUserId() && last_written.name_length == length &&
		memcmp(topic->name, VARDATA_ANY(name), length) == 0)
		return topic;

	topic = topic_open(text_to_cstring(name), access);
	last_written.topic = topic;
	last_written.name_length = length;
	last_written.user = GetUserId();
	last_written.catalog_changes = changes;
	return topic;
}

void
topic_locks_released(void)
{
	last_written.topic = NULL;
}

void
topic_check_partition(const Topic *topic, int partition, int limit)
{
	if (partition < 0 || partition >= limit)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("topic \"%s\" has no partition %d", topic->name, partition),
						errdetail("Its partitions are numbered from 0 to %d.", limit - 1),
						errhint("See topics.partitions.")));
}
