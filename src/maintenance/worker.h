/*
 * worker.h
 *	  The background workers that maintain topics unasked.
 */
#ifndef TOPICS_WORKER_H
#define TOPICS_WORKER_H

/* A database's worker begins with this.  One that "yields" is ended and cancelled as autovacuum is. */
extern void worker_connect(Oid database, bool yields);

/* Reads the configuration files again, if the server has said so. */
extern void worker_reload_config(void);

extern PGDLLEXPORT void topics_worker_main(Datum database);

#endif
