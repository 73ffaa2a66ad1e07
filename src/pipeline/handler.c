/*
 * handler.c
 *	  A subscription's function: its stored name, and what it takes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "pipeline/handler.h"

typedef struct Argument
{
	const char *spelling; /* how the stored name ends */
	const char *type;
	bool		is_array;
	bool		is_bytes;
} Argument;

static const Argument arguments[] = {
	{"(topics.record)", "record", false, false},
	{"(topics.record[])", "record", true, false},
	{"(topics.raw_record)", "raw_record", false, true},
	{"(topics.raw_record[])", "raw_record", true, true},
};

/* Unlike a look-up by the parser, this needs no privilege on the schema. */
static Oid
find_schema(const char *name)
{
	return get_namespace_oid(name, true);
}

static const Argument *
find_argument(const char *name)
{
	const char *spelling = strrchr(name, '(');

	for (size_t i = 0; spelling != NULL && i < lengthof(arguments); i++)
	{
		if (strcmp(spelling, arguments[i].spelling) == 0)
			return &arguments[i];
	}
	return NULL;
}

/* Returns NULL if nothing but its argument can be wrong with the function. */
static const char *
why_unfit(HeapTuple row)
{
	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(row);

	if (function->prokind != PROKIND_FUNCTION)
		return "It is not a plain function. A handler runs in the transaction that moves the position.";
	if (function->proretset ||
		(function->prorettype != VOIDOID && get_typtype(function->prorettype) == TYPTYPE_PSEUDO))
		return "It returns a set or a pseudo-type.";
	if (isAnyTempNamespace(function->pronamespace))
		return "It is temporary, so no other session can call it.";
	return NULL;
}

char *
handler_name(Oid function)
{
	HeapTuple	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	const char *problem;
	char	   *name = NULL;

	if (row == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("function with OID %u does not exist", function),
						errhint("Give the handler's name, in quotes.")));
	problem = why_unfit(row);
	for (size_t i = 0; i < lengthof(arguments) && name == NULL && problem == NULL; i++)
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT(row);
		Handler		 found;

		/* The spelling is our own, as the server's depends on quote_all_identifiers. */
		name = psprintf("%s%s",
						quote_qualified_identifier(get_namespace_name(form->pronamespace),
												   NameStr(form->proname)),
						arguments[i].spelling);
		if (!handler_find(name, &found) || found.function != function)
			name = NULL;
	}
	ReleaseSysCache(row);
	if (name == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				 errmsg("%s cannot be a handler", format_procedure(function)),
				 errdetail_internal("%s", problem != NULL ? problem : "It has other arguments."),
				 errhint("Write a function that returns void and takes one topics.record, "
						 "topics.record[], topics.raw_record or topics.raw_record[].")));
	return name;
}

bool
handler_find(const char *name, Handler *handler)
{
	const Argument *argument = find_argument(name);
	List		   *parts;
	Oid				type;
	HeapTuple		row;
	bool			fits;

	if (argument == NULL ||
		!SplitIdentifierString(pnstrdup(name, strrchr(name, '(') - name), '.', &parts) ||
		list_length(parts) != 2)
		return false;

	*handler = (Handler){.takes_array = argument->is_array, .takes_bytes = argument->is_bytes};
	handler->record_type =
		GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(argument->type),
						ObjectIdGetDatum(find_schema("topics")));
	type = argument->is_array ? get_array_type(handler->record_type) : handler->record_type;
	row = SearchSysCache3(PROCNAMEARGSNSP, CStringGetDatum(lsecond(parts)),
						  PointerGetDatum(buildoidvector(&type, 1)),
						  ObjectIdGetDatum(find_schema(linitial(parts))));
	if (row == NULL)
		return false;
	handler->function = ((Form_pg_proc) GETSTRUCT(row))->oid;
	fits = why_unfit(row) == NULL;
	ReleaseSysCache(row);
	return fits;
}
