/*
 * create.c
 *	  Creating and configuring topics.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "admin/admin.h"
#include "maintenance/sealed_tablespace.h"
#include "meta/definition.h"
#include "meta/tables.h"
#include "store/maintenance_request.h"
#include "util/args.h"
#include "write/roll.h"

bool
topic_name_is_valid(const char *name)
{
	size_t length = strlen(name);

	return length >= 1 && length <= MAX_TOPIC_NAME_BYTES && strcmp(name, ".") != 0 &&
		   strcmp(name, "..") != 0 &&
		   strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-") ==
			   length;
}

void
check_topic_name(const char *name)
{
	if (topic_name_is_valid(name))
		return;
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 strlen(name) > MAX_TOPIC_NAME_BYTES ? errmsg("topic name is too long")
												 : errmsg("invalid topic name \"%s\"", name),
			 errhint("Use 1 to %d ASCII letters, digits, dots, underscores and hyphens, other than "
					 "\".\" and \"..\".",
					 MAX_TOPIC_NAME_BYTES)));
}

const char *
topic_type_name(Oid type, bool is_key)
{
	if (type == TEXTOID)
		return "text";
	if (type == BYTEAOID)
		return "bytea";
	if (!is_key && (type == JSONOID || type == JSONBOID))
		return type == JSONOID ? "json" : "jsonb";
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("a topic's %s cannot be of type %s", is_key ? "key" : "value",
					format_type_extended(type, -1, FORMAT_TYPE_ALLOW_INVALID)),
			 is_key ? errhint("Use text or bytea. The values' type is the argument value_type.")
					: errhint("Use text, bytea, json or jsonb.")));
}

/* No topic's name has a tilde, so a shortened name collides only with another such. */
static char *
topic_table_name(const char *name)
{
	Oid schema = get_namespace_oid(TOPIC_SCHEMA, false);

	if (strlen(name) < NAMEDATALEN)
		return pstrdup(name);
	for (;;)
	{
		char *suffix = psprintf("~" INT64_FORMAT, catalog_next_id("topic_ids"));
		char *relation = psprintf("%.*s%s", (int) (NAMEDATALEN - 1 - strlen(suffix)), name, suffix);

		if (!OidIsValid(get_relname_relid(relation, schema)))
			return relation;
	}
}

bool
topic_table_name_fits(const char *relation, const char *name)
{
	size_t kept = strcspn(relation, "~");

	if (strlen(name) < NAMEDATALEN)
		return strcmp(relation, name) == 0;
	return relation[kept] == '~' && strncmp(relation, name, kept) == 0;
}

/* The caller owns it, with the caller's default privileges. */
static Oid
create_topic_table(const char *relation, const char *key_type, const char *value_type)
{
	char				   *sql = psprintf("CREATE FOREIGN TABLE %s (partition pg_catalog.int4,"
															 " \"offset\" pg_catalog.int8, key pg_catalog.%s, value pg_catalog.%s,"
															 " headers pg_catalog.jsonb, ts pg_catalog.timestamptz) SERVER pg_topics",
										   quote_qualified_identifier(TOPIC_SCHEMA, relation), key_type, value_type);
	CreateForeignTableStmt *statement = parse_statement(sql);
	ObjectAddress			table =
		DefineRelation(&statement->base, RELKIND_FOREIGN_TABLE, InvalidOid, NULL, sql);

	CreateForeignTable(statement, table.objectId);
	CommandCounterIncrement();
	return table.objectId;
}

bool
topic_reserve_name(const char *name, bool if_not_exists)
{
	/* Of two who create the same topic, the second then finds it. */
	if (topic_find(name) == NULL)
	{
		object_lock(LOCK_TOPIC_NAME, 0, name_hash(name), ExclusiveLock, true);
		AcceptInvalidationMessages();
	}
	if (topic_find(name) != NULL)
	{
		ereport(if_not_exists ? NOTICE : ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("topic \"%s\" already exists%s", name, if_not_exists ? ", skipping" : ""),
				 if_not_exists ? 0 : errhint("Pass if_not_exists => true to accept that.")));
		return false;
	}
	return true;
}

int32
topic_next_id(void)
{
	int32 id;

	/* A dump of 0.1.0 sets the sequence, perhaps back. */
	do
		id = (int32) catalog_next_id("topic_ids");
	while (catalog_execute("SELECT FROM topics_data.segment WHERE topic_id = $1 LIMIT 1",
						   INT4_ARG(id)) > 0);
	return id;
}

void
topic_insert(int32 id, const TopicDefinition *topic)
{
	TopicConfig config;

	options_parse(topic_options, topic->config, &config);
	roll_first_segment(id, topic->partitions, &config);
	catalog_execute("INSERT INTO topics_data.topic"
					" (id, name, relation, partitions, key_type, value_type, config)"
					" VALUES ($1, $2, $3, $4, $5, $6, $7)",
					INT4_ARG(id), TEXT_ARG(topic->name), TEXT_ARG(topic->relation),
					INT4_ARG(topic->partitions), TEXT_ARG(topic->key_type),
					TEXT_ARG(topic->value_type), JSONB_ARG(topic->config));
	CommandCounterIncrement();
}

PG_FUNCTION_INFO_V1(topics_create_topic);
Datum
topics_create_topic(PG_FUNCTION_ARGS)
{
	char	   *name = required_string(fcinfo, 0, "topic");
	int			partitions = partition_count_arg(fcinfo, 1, "partitions");
	const char *key_type =
		topic_type_name(DatumGetObjectId(required_arg(fcinfo, 2, "key_type")), true);
	const char *value_type =
		topic_type_name(DatumGetObjectId(required_arg(fcinfo, 3, "value_type")), false);
	Jsonb *config =
		options_merge(topic_options, NULL, PG_ARGISNULL(4) ? NULL : PG_GETARG_JSONB_P(4));
	bool  if_not_exists = DatumGetBool(required_arg(fcinfo, 5, "if_not_exists"));
	char *relation;

	prevent_if_read_only("topics.create_topic()");
	check_topic_name(name);
	if (namespace_aclcheck_compat(get_namespace_oid(TOPIC_SCHEMA, false), GetUserId(),
								  ACL_CREATE) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to create topic \"%s\"", name),
						errhint("It takes the CREATE privilege on schema %s.", TOPIC_SCHEMA)));

	if (!topic_reserve_name(name, if_not_exists))
		PG_RETURN_VOID();
	relation = topic_table_name(name);
	sealed_tablespace_check(config, create_topic_table(relation, key_type, value_type), ERROR);
	topic_delete_remains(name, relation);
	topic_insert(topic_next_id(),
				 &(TopicDefinition){name, relation, partitions, key_type, value_type, config});
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_configure);
Datum
topics_configure(PG_FUNCTION_ARGS)
{
	Topic *topic =
		admin_lock_definition(admin_open(fcinfo, "topics.configure()"), ShareUpdateExclusiveLock);
	Jsonb	   *stored = options_merge(topic_options, topic->stored_config,
									   DatumGetJsonbP(required_arg(fcinfo, 1, "config")));
	TopicConfig config;

	options_parse(topic_options, stored, &config);
	if (config.partitioner != topic->config.partitioner)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cannot change the partitioner of topic \"%s\"", topic->name),
						errdetail("Keys would move to other partitions and lose their order."),
						errhint("Create another topic and copy the records into it.")));

	/* A tablespace that has gone since it was set must not hold up other changes. */
	sealed_tablespace_check(options_merge(topic_options, NULL, PG_GETARG_JSONB_P(1)), topic->relid,
							ERROR);

	catalog_execute("UPDATE topics_data.topic SET config = $2 WHERE id = $1", INT4_ARG(topic->id),
					JSONB_ARG(stored));
	topic_changed(topic);
	definition_store(topic->id);
	maintenance_at_commit(topic->id, topic->relid);
	PG_RETURN_VOID();
}
