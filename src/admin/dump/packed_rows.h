/*
 * packed_rows.h
 *	  A segment's rows in the form that a dump carries.
 *
 * Each row is varints: a bit for each fixed column that is not null, those columns, and
 * the length of its batch, which follows.
 * A chunk is a row like any other.
 */
#ifndef TOPICS_PACKED_ROWS_H
#define TOPICS_PACKED_ROWS_H

#include "lib/stringinfo.h"

#include "store/segment.h"
#include "util/bytes.h"

extern void pack_row(StringInfo out, const Datum *values, const bool *nulls);

/*
 * Takes a row from the front of "packed".  Returns false if the bytes are not one.
 * The batch is left in *batch, and not among the values.
 */
extern bool unpack_row(Bytes *packed, Datum *values, bool *nulls, Bytes *batch);

#endif
