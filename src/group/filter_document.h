/*
 * filter_document.h
 *	  A record as the JSON object that a filter is applied to.
 */
#ifndef TOPICS_FILTER_DOCUMENT_H
#define TOPICS_FILTER_DOCUMENT_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "batch/batch.h"

/* The parts of a record that a filter can look at. */
typedef struct DocumentParts
{
	bool  key;
	bool  value;
	bool  headers;
	List *names;	 /* Bytes: the members that it can reach, in any object of the value */
	bool  all_names; /* it has a wildcard, so "names" does not count */
} DocumentParts;

/*
 * Makes {"key": ..., "value": ..., "headers": ...}, with only the given parts.
 * A value that is not JSON is a string, and bytes that are not text are left out.
 */
extern Jsonb *filter_document(const Record *record, const DocumentParts *parts);

#endif
