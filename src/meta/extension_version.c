/*
 * extension_version.c
 *	  Keeping a library away from the catalog of another version.
 *
 * A new library meets an old catalog until ALTER EXTENSION UPDATE.  After that,
 * an old library meets the new catalog in each session that had loaded it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "meta/extension_version.h"
#include "meta/invalidation.h"

/* The transaction that made the version that installed_version last found. */
static TransactionId version_xmin;

/* NULL if the extension is not installed. */
static char *
installed_version(void)
{
	Relation	extensions = table_open(ExtensionRelationId, AccessShareLock);
	char	   *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple	row;
	bool		isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(EXTENSION_NAME));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	if ((row = systable_getnext(scan)) != NULL)
	{
		version = TextDatumGetCString(
			heap_getattr(row, Anum_pg_extension_extversion, RelationGetDescr(extensions), &isnull));
		version_xmin = HeapTupleHeaderGetXmin(row->t_data);
	}
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return version;
}

/* Every update replaces our views, and so sends the invalidation that this relies on. */
bool
extension_version_matches(void)
{
	static uint64 matched_at;
	uint64		  changes = catalog_changes;
	char		 *version;

	if (matched_at == changes)
		return true;
	version = installed_version();
	if (version != NULL && strcmp(version, TOPICS_VERSION) != 0)
		return false;
	matched_at = changes;
	return true;
}

static int
compare_with_library(const char *version)
{
	const char *ours = TOPICS_VERSION;

	while (isdigit((unsigned char) *version) && *ours != '\0')
	{
		char *version_end;
		char *our_end;
		long  difference = strtol(version, &version_end, 10) - strtol(ours, &our_end, 10);

		if (difference != 0)
			return difference < 0 ? -1 : 1;
		version = version_end + (*version_end == '.');
		ours = our_end + (*our_end == '.');
	}
	return 0;
}

static bool
is_preloaded(void)
{
	return strstr(shared_preload_libraries_string, EXTENSION_NAME) != NULL;
}

void
check_extension_version(void)
{
	char	   *version;
	const char *remedy;

	if (likely(extension_version_matches()))
		return;
	version = installed_version();
	if (version == NULL || compare_with_library(version) <= 0)
		remedy = "Run ALTER EXTENSION pg_topics UPDATE in this database.";
	else if (is_preloaded())
		remedy = "Install the newer library if this server lacks it, and restart the server.";
	else
		remedy = "Install the newer library if this server lacks it, and reconnect.";
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the pg_topics library is version %s, but this database has version %s",
						   TOPICS_VERSION, version != NULL ? version : "none"),
					errhint("%s", remedy)));
}

void
check_snapshot_sees_version(Snapshot snapshot)
{
	if (IsMVCCSnapshot(snapshot) && XidInMVCCSnapshot(version_xmin, snapshot) &&
		!TransactionIdIsCurrentTransactionId(version_xmin))
		ereport(
			ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access due to a concurrent update of extension pg_topics"),
			 errhint("Retry the transaction.")));
}

/*
 * The library of 0.1.0 checks no version.  So the control file spells the library's
 * path in another way than 0.1.0 did.  A process that has 0.1.0 then loads the new
 * file as well, for any of our functions, and ends up here.  Ending the session
 * makes a connection pool replace it, where an error would repeat for ever.
 */
void
refuse_second_library(void)
{
	/* Until a library defines it, the setting is missing or a placeholder. */
	if (GetConfigOptionFlags("pg_topics.maintenance", true) & GUC_CUSTOM_PLACEHOLDER ||
		GetConfigOption("pg_topics.maintenance", true, false) == NULL)
		return;
	ereport(
		is_preloaded() ? ERROR : FATAL,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("this session has loaded a pg_topics library other than the installed version %s",
				TOPICS_VERSION),
		 is_preloaded() ? errhint("Restart the server.") : errhint("Reconnect.")));
}
