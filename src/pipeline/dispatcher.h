/*
 * dispatcher.h
 *	  The process that starts a database's runners and delivers its scheduled records.
 */
#ifndef TOPICS_DISPATCHER_H
#define TOPICS_DISPATCHER_H

extern PGDLLEXPORT void topics_dispatcher_main(Datum database_oid) __attribute__((noreturn));

#endif
