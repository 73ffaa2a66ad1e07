/*
 * xact.h
 *	  What the log does as transactions and savepoints end.
 */
#ifndef TOPICS_XACT_H
#define TOPICS_XACT_H

/* For transaction.c.  A transaction that is prepared ends without having committed. */
extern void write_pre_commit(bool prepare);
extern void write_end_transaction(bool commit);
extern void write_end_subtransaction(bool commit);

/*
 * Says that a crash may undo all that this transaction has written so far.
 * Unless it writes more, its commit will not wait for the disk.
 */
extern void commit_need_not_wait(void);

#endif
