/*
 * set_types.c
 *	  Changing the types of a topic's keys and values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "admin/admin.h"
#include "meta/tables.h"
#include "pipeline/scheduled_store.h"
#include "read/reader.h"
#include "write/validate.h"

static void
check_field(const Reader *reader, const Record *record, const char *field, Bytes bytes, Oid from,
			Oid to)
{
	const char *problem = type_holds(to, from) ? NULL : check_type(bytes, to);

	if (problem != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("the %s at offset " INT64_FORMAT
						" in partition %d of topic \"%s\" is not of type %s",
						field, record->offset, reader->partition, reader->topic->name,
						format_type_be(to)),
				 errdetail("The reason is that %s.", problem),
				 errhint("Look at it with topics.read_bytes(). topics.delete_records() removes it "
						 "with the records before it.")));
}

/* With producers shut out, no row is undecided, so the reader sees them all. */
static void
check_records(const Topic *topic, Oid key_type, Oid value_type)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(topic, snapshot);
	Record	 record;

	for (int partition = 0; partition < reader->layout->width; partition++)
	{
		reader_seek(reader, partition, 0, END_OF_LOG);
		while (reader_next(reader, &record))
		{
			CHECK_FOR_INTERRUPTS();
			check_field(reader, &record, "key", record.key, topic->key_type, key_type);
			check_field(reader, &record, "value", record.value, topic->value_type, value_type);
		}
	}
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	scheduled_check_types(topic, key_type, value_type);
}

/* Only those that change, as a view may be using the other. */
static void
alter_columns(const Topic *topic, Oid key_type, Oid value_type)
{
	bool		   key_changes = key_type != topic->key_type;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "ALTER FOREIGN TABLE %s",
					 quote_qualified_identifier(TOPIC_SCHEMA, get_rel_name(topic->relid)));
	if (key_changes)
		appendStringInfo(&sql, " ALTER key TYPE %s", topic_type_name(key_type, true));
	if (value_type != topic->value_type)
		appendStringInfo(&sql, "%s ALTER value TYPE %s", key_changes ? "," : "",
						 topic_type_name(value_type, false));
	catalog_query(sql.data, NULL, 0, NULL, NULL);
}

PG_FUNCTION_INFO_V1(topics_set_types);
Datum
topics_set_types(PG_FUNCTION_ARGS)
{
	Topic *topic = admin_open(fcinfo, "topics.set_types()");
	Oid	   key_type;
	Oid	   value_type;

	/* Refuse a bad type before waiting for anyone. */
	for (int n = 1; n <= 2; n++)
	{
		if (!PG_ARGISNULL(n))
			topic_type_name(PG_GETARG_OID(n), n == 1);
	}
	topic = admin_exclude_producers(topic, "change the types of");
	key_type = PG_ARGISNULL(1) ? topic->key_type : PG_GETARG_OID(1);
	value_type = PG_ARGISNULL(2) ? topic->value_type : PG_GETARG_OID(2);
	if (key_type == topic->key_type && value_type == topic->value_type)
		PG_RETURN_VOID();

	if (!type_holds(key_type, topic->key_type) || !type_holds(value_type, topic->value_type))
		check_records(topic, key_type, value_type);

	/* The catalog first: the guard in ddl.c compares the table with it. */
	topic = admin_lock(topic, AccessExclusiveLock);
	catalog_execute("UPDATE topics_data.topic SET key_type = $2, value_type = $3 WHERE id = $1",
					INT4_ARG(topic->id), TEXT_ARG(topic_type_name(key_type, true)),
					TEXT_ARG(topic_type_name(value_type, false)));
	topic_changed(topic);
	alter_columns(topic, key_type, value_type);
	PG_RETURN_VOID();
}
