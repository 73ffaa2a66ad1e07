/*
 * topic_table.c
 *	  From a foreign table to the topic that it stands for.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "table/topic_table.h"

const char *const topic_table_column_names[RECORD_COLUMNS] = {
	[COLUMN_PARTITION] = "partition", [COLUMN_OFFSET] = "offset",	[COLUMN_KEY] = "key",
	[COLUMN_VALUE] = "value",		  [COLUMN_HEADERS] = "headers", [COLUMN_TS] = "ts",
};

bool
is_wrapper_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		   GetForeignTable(relid)->serverid == get_foreign_server_oid(WRAPPER_NAME, true);
}

static Oid
column_type(Relation table, RecordColumn column)
{
	return TupleDescAttr(RelationGetDescr(table), column)->atttypid;
}

bool
topic_table_has_columns(Relation table, const Topic *topic)
{
	TupleDesc desc = RelationGetDescr(table);
	Oid		  types[RECORD_COLUMNS] = {INT4OID, INT8OID, 0, 0, JSONBOID, TIMESTAMPTZOID};

	if (desc->natts != RECORD_COLUMNS)
		return false;
	types[COLUMN_KEY] = topic ? topic->key_type : column_type(table, COLUMN_KEY);
	types[COLUMN_VALUE] = topic ? topic->value_type : column_type(table, COLUMN_VALUE);

	for (int i = 0; i < RECORD_COLUMNS; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->atttypid != types[i] || column->atttypmod != -1 ||
			column->attcollation != (types[i] == TEXTOID ? DEFAULT_COLLATION_OID : InvalidOid) ||
			strcmp(NameStr(column->attname), topic_table_column_names[i]) != 0)
			return false;
	}
	return true;
}

Topic *
topic_of_table(Relation table)
{
	Topic *topic = topic_find_by_relid(RelationGetRelid(table));

	if (topic == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("foreign table \"%s\" is not a topic", RelationGetRelationName(table)),
				errhint("Make topics with topics.create_topic(). If a restore is running, wait for "
						"it to end."));
	if (!topic_table_has_columns(table, topic))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("foreign table \"%s\" does not have the columns of topic \"%s\"",
					   RelationGetRelationName(table), topic->name),
				errhint("It was altered with event triggers off. Change its columns back."));
	return topic;
}

RowFormat
topic_table_row_format(Relation table, const Topic *topic, int columns)
{
	return (RowFormat){
		.topic = topic,
		.key_type = column_type(table, COLUMN_KEY),
		.value_type = column_type(table, COLUMN_VALUE),
		.columns = columns,
		.twin = "read_bytes",
	};
}
