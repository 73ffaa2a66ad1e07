/*
 * storage_guard.h
 *	  Following the DDL that touches segments, the catalog's storage or the dump's table.
 */
#ifndef TOPICS_STORAGE_GUARD_H
#define TOPICS_STORAGE_GUARD_H

#include "nodes/nodes.h"

/* Call it at the end of a command.  It may raise an error, which undoes the command. */
extern void guard_storage(Node *command);

#endif
