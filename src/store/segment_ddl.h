/*
 * segment_ddl.h
 *	  Creating and dropping segment tables.
 */
#ifndef TOPICS_SEGMENT_DDL_H
#define TOPICS_SEGMENT_DDL_H

extern char *segment_table_name(int64 id);
extern Oid	 segment_table_oid(int64 id); /* InvalidOid if it is gone */

/*
 * Makes an empty table and returns its id.  It is not yet in the catalog.
 * InvalidOid stands for the database's tablespace.
 */
extern int64 segment_create_table(Oid tablespace);
extern void	 segment_drop_table(int64 id); /* if it exists */

#endif
