/*
 * dblink_cleanup.h
 *	  Closing the connections that dblink keeps for a session.
 */
#ifndef TOPICS_DBLINK_CLEANUP_H
#define TOPICS_DBLINK_CLEANUP_H

/* Call it in a transaction.  It does nothing unless this process has loaded dblink. */
extern void dblink_close_connections(void);

#endif
