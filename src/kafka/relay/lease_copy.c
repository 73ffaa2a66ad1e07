/*
 * lease_copy.c
 *	  Keeping a node's group leases like the controller's.
 *
 * A member's admission takes the leases on every node that is up.  From then on
 * each node copies them, which also serves one that has been down or is new.
 * Whatever fails here is tried again in the next survey.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "group/member_store.h"
#include "kafka/coordinator/group_lease.h"
#include "kafka/relay/lease_copy.h"
#include "meta/tables.h"

typedef struct Lease
{
	char	   *topic;
	char	   *group;
	char	   *role;
	ArrayType  *members;
	ArrayType  *owners;
	TimestampTz until;
} Lease;

typedef struct Comparison
{
	const char *description;
	List	   *due;	  /* the controller's that we lack, or must renew */
	List	   *obsolete; /* ours that it lacks */
} Comparison;

static void
take_lease(HeapTuple row, TupleDesc desc, void *list)
{
	Lease *lease = palloc(sizeof(Lease));
	bool   isnull;

	*lease = (Lease){SPI_getvalue(row, desc, 1),
					 SPI_getvalue(row, desc, 2),
					 SPI_getvalue(row, desc, 3),
					 DatumGetArrayTypePCopy(heap_getattr(row, 4, desc, &isnull)),
					 DatumGetArrayTypePCopy(heap_getattr(row, 5, desc, &isnull)),
					 DatumGetTimestampTz(heap_getattr(row, 6, desc, &isnull))};
	*(List **) list = lappend(*(List **) list, lease);
}

List *
leases_held(void)
{
	List *held = NIL;

	catalog_query("SELECT * FROM topics_data.kafka_leases()", NULL, 0, take_lease, &held);
	return held;
}

#define THEIR_LEASES \
	"jsonb_to_recordset($1::jsonb -> 'leases')" \
	" AS theirs (topic text, group_name text, role text, members text[], owners bigint[])"

static bool
compare_leases(void *argument)
{
	Comparison *comparison = argument;

	catalog_query("SELECT theirs.*, now() FROM " THEIR_LEASES " WHERE NOT EXISTS ("
				  " SELECT FROM topics_data.kafka_leases() ours"
				  " WHERE (ours.topic, ours.group_name, ours.members, ours.owners) ="
				  "  (theirs.topic, theirs.group_name, theirs.members, theirs.owners)"
				  " AND until > now() + $2 * interval '1 ms')",
				  SQL_ARGS(TEXT_ARG(comparison->description),
						   INT4_ARG(GROUP_LEASE_MS - GROUP_LEASE_RENEWAL_MS)),
				  take_lease, &comparison->due);
	catalog_query("SELECT * FROM topics_data.kafka_leases() ours WHERE NOT EXISTS ("
				  " SELECT FROM " THEIR_LEASES
				  " WHERE (ours.topic, ours.group_name) = (theirs.topic, theirs.group_name))",
				  SQL_ARGS(TEXT_ARG(comparison->description)), take_lease, &comparison->obsolete);
	return true;
}

static bool
open_as_owner(const Lease *lease, bool create, StoredGroup *stored)
{
	Oid role = get_role_oid(lease->role, true);

	if (!OidIsValid(role))
		return false;
	XactReadOnly = false;
	set_commit_level(SYNCHRONOUS_COMMIT_OFF);
	become_client((Client){role, .settings.read_only = {true, false}});
	return open_stored_group(lease->topic, lease->group, create, stored) == KAFKA_OK &&
		   !member_list_has_polling(stored->group);
}

static bool
take(void *argument)
{
	const Lease *lease = argument;
	StoredGroup	 stored;
	Datum		*members;
	int			 count;
	char	   **names;
	int			 width;
	int64		*indexes;
	int			*owners;

	if (!open_as_owner(lease, true, &stored))
		return false;
	deconstruct_array(lease->members, TEXTOID, -1, false, TYPALIGN_INT, &members, NULL, &count);
	names = palloc(count * sizeof(char *));
	for (int i = 0; i < count; i++)
		names[i] = TextDatumGetCString(members[i]);
	width = stored.topic->layout.width;
	indexes = int64_array_values(PointerGetDatum(lease->owners), width);
	owners = palloc(width * sizeof(int));
	for (int partition = 0; partition < width; partition++)
		owners[partition] = (int) indexes[partition];
	return member_list_set_external(stored.topic, stored.group, count, names, width, owners,
									group_lease_end());
}

/* A later end means that a member has been admitted since we asked the controller. */
static bool
give_up(void *argument)
{
	const Lease *lease = argument;
	StoredGroup	 stored;

	return open_as_owner(lease, false, &stored) &&
		   member_list_read(stored.group)->external_until == lease->until &&
		   group_lease_release(&stored);
}

static bool
was_held(List *held, const Lease *lease)
{
	ListCell *cell;

	foreach (cell, held)
		if (((Lease *) lfirst(cell))->until == lease->until)
			return true;
	return false;
}

void
leases_copy(List *held, const char *description)
{
	Comparison comparison = {description};
	ErrorData *error = try_transaction(compare_leases, &comparison);
	ListCell  *cell;

	if (error != NULL)
	{
		log_error(error);
		return;
	}
	foreach (cell, comparison.due)
		try_transaction(take, lfirst(cell));
	foreach (cell, comparison.obsolete)
		if (was_held(held, lfirst(cell)))
			try_transaction(give_up, lfirst(cell));
}
