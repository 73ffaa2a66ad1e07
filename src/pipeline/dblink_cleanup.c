/*
 * dblink_cleanup.c
 *	  Closing the connections that dblink keeps for a session.
 *
 * Any role can use one by its name, as whoever has logged in at the other end.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/array.h"

#include "pipeline/dblink_cleanup.h"
#include "util/transact.h"

/* The list that parallel workers get has each loaded library's path, and ends with an empty one. */
static const char *
find_library(void)
{
	Size  size = EstimateLibraryStateSpace();
	char *paths = palloc(size);

	SerializeLibraryState(size, paths);
	for (const char *path = paths; *path != '\0'; path += strlen(path) + 1)
	{
		const char *separator = last_dir_separator(path);

		if (separator != NULL && strncmp(separator + 1, "dblink.", strlen("dblink.")) == 0)
			return path;
	}
	return NULL;
}

/* Returns 0 for NULL. */
static Datum
call_dblink(const char *library, const char *name, short nargs, Datum argument)
{
	LOCAL_FCINFO(call, 1);
	PGFunction function = (PGFunction) load_external_function(library, name, true, NULL);
	Datum	   result;

	InitFunctionCallInfoData(*call, NULL, nargs, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){argument, false};
	result = function(call);
	return call->isnull ? 0 : result;
}

static bool
close_unnamed(void *library)
{
	call_dblink(library, "dblink_disconnect", 0, 0);
	return true;
}

void
dblink_close_connections(void)
{
	const char *library = find_library();
	Datum		array = library != NULL ? call_dblink(library, "dblink_get_connections", 0, 0) : 0;
	Datum	   *names = NULL;
	int			count = 0;
	ErrorData  *error;

	if (library == NULL)
		return;
	if (array != 0)
		deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &names, NULL,
						  &count);
	for (int i = 0; i < count; i++)
		call_dblink(library, "dblink_disconnect", 1, names[i]);

	/* Only an error tells that there is no unnamed one. */
	error = try_subtransaction(close_unnamed, unconstify(char *, library));
	if (error != NULL && error->sqlerrcode != ERRCODE_CONNECTION_DOES_NOT_EXIST)
		ReThrowError(error);
}
