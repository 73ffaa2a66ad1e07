/*
 * saved_group.c
 *	  The catalog's copy of the live groups, which also remembers the empty ones.
 *
 * Each member has a row of its own, so that a change to one rewrites no others.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "kafka/coordinator/saved_group.h"
#include "kafka/coordinator/stored_group.h"
#include "meta/extension_version.h"
#include "meta/tables.h"

#define BYTES_ARG(v) ((SqlArg){BYTEAOID, PointerGetDatum(bytes_to_bytea(v)), false})

#define SELECT_GROUPS \
	"SELECT name, founder, emptied_at IS NOT NULL, state FROM topics_data.kafka_group"
#define OF_GROUP " WHERE name = $1 AND founder = $2"

bool
saved_groups_exist(void)
{
	return OidIsValid(get_extension_oid(EXTENSION_NAME, true)) && extension_version_matches();
}

static Datum
column(HeapTuple row, TupleDesc desc, int number)
{
	bool isnull;

	return heap_getattr(row, number, desc, &isnull);
}

/* The last column has the state, which begins with its format. */
static bool
read_state(HeapTuple row, TupleDesc desc, WireLayout layout, void *state)
{
	bytea	  *copy = DatumGetByteaPCopy(column(row, desc, desc->natts));
	WireReader reader = {bytes_from_bytea(PointerGetDatum(copy)), SAVED_FORMAT};

	return reader.rest.len > 0 && reader.rest.data[0] == SAVED_FORMAT &&
		   wire_read(&reader, layout, state);
}

static void
append_group(HeapTuple row, TupleDesc desc, void *rows)
{
	GroupRow *group = palloc(sizeof(GroupRow));

	*group = (GroupRow){TextDatumGetCString(column(row, desc, 1)),
						DatumGetObjectId(column(row, desc, 2)), DatumGetBool(column(row, desc, 3))};
	if (read_state(row, desc, SavedGroup_layout, &group->state))
		*(List **) rows = lappend(*(List **) rows, group);
}

List *
saved_groups(const char *name)
{
	List *rows = NIL;

	if (name == NULL)
		catalog_query(SELECT_GROUPS " ORDER BY name", NULL, 0, append_group, &rows);
	else
		catalog_query(SELECT_GROUPS " WHERE name = $1", SQL_ARGS(TEXT_ARG(name)), append_group,
					  &rows);
	return rows;
}

List *
own_saved_groups(const char *name)
{
	List	 *rows = saved_groups(name);
	List	 *own = NIL;
	ListCell *cell;

	foreach (cell, rows)
		if (has_privs_of_role(GetUserId(), ((GroupRow *) lfirst(cell))->founder))
			own = lappend(own, lfirst(cell));
	return own;
}

static void
append_member(HeapTuple row, TupleDesc desc, void *members)
{
	SavedMember *member = palloc0(sizeof(SavedMember));

	if (read_state(row, desc, SavedMember_layout, member))
		*(List **) members = lappend(*(List **) members, member);
}

List *
saved_members(const GroupRow *row)
{
	List *members = NIL;

	catalog_query("SELECT state FROM topics_data.kafka_member" OF_GROUP " ORDER BY number",
				  SQL_ARGS(TEXT_ARG(row->name), OID_ARG(row->founder)), append_member, &members);
	return members;
}

void
saved_group_delete(const GroupRow *row)
{
	catalog_execute("DELETE FROM topics_data.kafka_group" OF_GROUP, TEXT_ARG(row->name),
					OID_ARG(row->founder));
}

/*
 * It is all one step, as half of a change could give a partition two owners.  The
 * commit waits for no standby: an offset commit that does comes later in the WAL.
 */
Outcome
save_group_changes(Request *request, Bytes encoded)
{
	GroupChanges changes = {0};
	WireReader	 reader = {.rest = encoded};
	GroupRow	 row = {.founder = request->client.role};
	SqlArg		 name;
	SqlArg		 founder = OID_ARG(row.founder);

	if (!wire_read(&reader, GroupChanges_layout, &changes))
		elog(ERROR, "could not read the changes of a Kafka group: %s", reader.error);
	if (!saved_groups_exist())
		return OUTCOME_SILENT;
	request->durability = DURABLE_LOCALLY;
	row.name = group_name_in_database(changes.group);
	name = TEXT_ARG(row.name);
	saved_group_delete(&row);
	catalog_execute("INSERT INTO topics_data.kafka_group VALUES ($1, $2, $3, $4)", name, founder,
					TIME_ARG(changes.is_empty ? GetCurrentTimestamp() : 0),
					BYTES_ARG(changes.state));
	if (changes.replaces_all)
		catalog_execute("DELETE FROM topics_data.kafka_member" OF_GROUP, name, founder);
	wire_foreach (MemberChange, member, changes.members)
	{
		if (!changes.replaces_all)
			catalog_execute("DELETE FROM topics_data.kafka_member" OF_GROUP " AND number = $3",
							name, founder, INT4_ARG(member->number));
		if (!bytes_is_null(member->state))
			catalog_execute("INSERT INTO topics_data.kafka_member VALUES ($1, $2, $3, $4)", name,
							founder, INT4_ARG(member->number), BYTES_ARG(member->state));
	}
	return OUTCOME_SILENT;
}

/* Kafka too looks for such groups every ten minutes. */
static bool
delete_unused_groups(void *unused)
{
	if (saved_groups_exist())
		catalog_query(
			"DELETE FROM topics_data.kafka_group WHERE emptied_at < now() - interval '10 min'"
			" AND NOT EXISTS (SELECT FROM topics_data.consumer_group g"
			" WHERE g.name = kafka_group.name)",
			NULL, 0, NULL, NULL);
	return true;
}

void
expire_saved_groups(void)
{
	ErrorData *error = try_transaction(delete_unused_groups, NULL);

	if (error != NULL)
		log_error(error);
}
