/*
 * segment_hide.h
 *	  Keeping segments out of dumps, publications and lists of tables.
 */
#ifndef TOPICS_SEGMENT_HIDE_H
#define TOPICS_SEGMENT_HIDE_H

/* Makes the table a member of the extension with no grants, so that pg_dump passes it over. */
extern void segment_join_extension(Oid relid);

/* Undoes that, as it must be before the segment is dropped. */
extern void segment_leave_extension(Oid relid);

/* Joins, and turns an ordinary table into a materialized view.  It takes AccessExclusiveLock. */
extern void segment_hide(Oid relid);

/* Whether that has been done, even if a superuser has changed its kind back to repair it. */
extern bool segment_was_hidden(Oid relid);

#endif
