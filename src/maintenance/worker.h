/*
 * worker.h
 *	  The background workers that maintain topics unasked.
 */
#ifndef TOPICS_WORKER_H
#define TOPICS_WORKER_H

/* With preload, registers the launcher that serves idle databases. */
extern void launcher_init(void);

extern PGDLLEXPORT void topics_launcher_main(Datum arg);
extern PGDLLEXPORT void topics_worker_main(Datum database);

#endif
