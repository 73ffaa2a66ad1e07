/*
 * worker.h
 *	  The background workers that maintain topics unasked.
 */
#ifndef TOPICS_WORKER_H
#define TOPICS_WORKER_H

extern PGDLLEXPORT void topics_worker_main(Datum database);

#endif
