/*
 * extension_version.h
 *	  Keeping a library away from the catalog of another version.
 */
#ifndef TOPICS_EXTENSION_VERSION_H
#define TOPICS_EXTENSION_VERSION_H

#include "utils/snapshot.h"

#define EXTENSION_NAME "pg_topics"

/* Whether this database has the extension at the library's version, or not at all. */
extern bool extension_version_matches(void);

/* Raises 55000, with the remedy, unless it does. */
extern void check_extension_version(void);

/* An update copies the catalog, which an older snapshot would find empty.  Call it after that check. */
extern void check_snapshot_sees_version(Snapshot snapshot);

/* Call it first as the library loads.  It fails if the process has another copy. */
extern void refuse_second_library(void);

#endif
