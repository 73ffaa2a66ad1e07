/*
 * scrub.h
 *	  Taking the bytes of a catalog table's deleted rows off the disk.
 */
#ifndef TOPICS_SCRUB_H
#define TOPICS_SCRUB_H

#include "maintenance/task.h"

/*
 * Call it between steps.  It cleans the table and its TOAST table, but no index.  Returns
 * false if a snapshot or a lock still keeps a row that was deleted by then.
 */
extern bool scrub_catalog_table(Task *task, const char *name, TransactionId erased_by);

#endif
