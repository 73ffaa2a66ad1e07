/*
 * filter_precheck.h
 *	  Ruling out records by what a filter requires of their bytes, without parsing them.
 */
#ifndef TOPICS_FILTER_PRECHECK_H
#define TOPICS_FILTER_PRECHECK_H

#include "utils/jsonpath.h"

#include "batch/batch.h"

typedef struct Precheck Precheck;

/* Returns NULL if the predicate requires nothing that is quick to look for.  It points into the path. */
extern Precheck *precheck_create(JsonPathItem *predicate);

/* False only if the predicate cannot be true of the record.  NULL allows every record. */
extern bool precheck_allows(const Precheck *check, const Record *record);

#endif
