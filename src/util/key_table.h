/*
 * key_table.h
 *	  A hash table from keys to values that spills to temporary files.
 *
 * A key is a string of bytes within a scope; whole keys are compared, never
 * just their hashes.  Each key has a list of values in the order in which they
 * were added, which a callback can keep short by merging them.
 *
 * The work is put off, some of it until the table is read.  So the callbacks
 * come late, and in order only among the values of one key.
 */
#ifndef TOPICS_KEY_TABLE_H
#define TOPICS_KEY_TABLE_H

#include "util/bytes.h"

typedef struct KeyTable KeyTable;

/* Merges a value into its key's last one, or returns false to have it appended. */
typedef bool (*MergeCallback)(uint64 *last, uint64 value, void *context);

/* Is told the value of each probe whose key is in the table. */
typedef void (*MatchCallback)(uint64 value, void *context);

/* The table keeps to about "memory" bytes, or what its largest key needs. */
extern KeyTable *key_table_create(size_t memory, MergeCallback merge, MatchCallback match,
								  void *context);

extern void key_table_add(KeyTable *table, Bytes key, int16 scope, uint64 value);

/* Looks a key up without adding it.  Probes must come after all additions. */
extern void key_table_probe(KeyTable *table, Bytes key, int16 scope, uint64 value);

/*
 * Once all is added, these return each key once, in no particular order, and
 * then step through its values.  A key is valid until the next is asked for.
 */
extern bool key_table_next_key(KeyTable *table, Bytes *key);
extern bool key_table_peek_value(const KeyTable *table, uint64 *value);
extern void key_table_skip_value(KeyTable *table);

/* Makes the remaining callbacks, for a caller that does not read the keys. */
extern void key_table_drain(KeyTable *table);

extern void key_table_free(KeyTable *table);

#endif
