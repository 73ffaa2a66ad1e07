/*
 * commit.h
 *	  What the log does as transactions and savepoints end.
 */
#ifndef TOPICS_COMMIT_H
#define TOPICS_COMMIT_H

extern void commit_init(void);

#endif
