/*
 * xact.h
 *	  What the log does as transactions and savepoints end.
 */
#ifndef TOPICS_XACT_H
#define TOPICS_XACT_H

extern void commit_init(void);

/*
 * Says that a crash may undo all that this transaction has written so far.
 * Unless it writes more, its commit will not wait for the disk.
 */
extern void commit_need_not_wait(void);

#endif
