/*
 * group_restore.h
 *	  Taking up the saved groups as the listener starts.
 */
#ifndef TOPICS_KAFKA_GROUP_RESTORE_H
#define TOPICS_KAFKA_GROUP_RESTORE_H

/* Call it before any client is served, and outside a transaction. */
extern void groups_restore(void);

#endif
