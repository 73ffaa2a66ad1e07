/*
 * monitor.h
 *	  Who may see the state of every topic and group.
 *
 * That state never includes keys or values, nor any text that could quote
 * them: a nack's reason, a group's filter or the message of an error.
 */
#ifndef TOPICS_MONITOR_H
#define TOPICS_MONITOR_H

#include "catalog/pg_authid_d.h"
#include "miscadmin.h"
#include "utils/acl.h"

static inline bool
user_is_monitor(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
}

#endif
