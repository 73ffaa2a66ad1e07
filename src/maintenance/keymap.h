/*
 * keymap.h
 *	  Finding the records that a later one of the same key supersedes.
 *
 * Whole keys are compared, never just their hashes.  Those that do not fit in
 * memory go to temporary files, split by hash, and are worked off at the end.
 */
#ifndef TOPICS_KEYMAP_H
#define TOPICS_KEYMAP_H

#include "util/bytes.h"

typedef struct KeyMap KeyMap;

/* Told of each superseded record, in no particular order. */
typedef void (*SupersededCallback)(uint64 place, void *context);

extern KeyMap *keymap_create(size_t memory, SupersededCallback superseded, void *context);

/* A record supersedes the last one put with the same key and scope. */
extern void keymap_put(KeyMap *map, Bytes key, int32 scope, uint64 place);

/* After all the puts: a record that is older than every one of them. */
extern void keymap_probe(KeyMap *map, Bytes key, int32 scope, uint64 place);

/* The keys given so far must stay valid until this is called. */
extern void keymap_flush(KeyMap *map);

/* Makes the remaining calls to the callback, and frees the map. */
extern void keymap_finish(KeyMap *map);

#endif
