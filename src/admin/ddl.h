/*
 * ddl.h
 *	  Following the DDL that touches a topic.
 */
#ifndef TOPICS_DDL_H
#define TOPICS_DDL_H

extern void ddl_init(void);

/* In owners.c, for DROP OWNED, which has checked the privileges. */
extern void drop_groups_of_role(Oid role);

#endif
