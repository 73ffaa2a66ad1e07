/*
 * admin_groups.h
 *	  ListGroups and DeleteGroups.
 */
#ifndef TOPICS_KAFKA_ADMIN_GROUPS_H
#define TOPICS_KAFKA_ADMIN_GROUPS_H

#include "kafka/process/request.h"

extern Outcome handle_list_groups(Request *request);
extern Outcome handle_delete_groups(Request *request);

/*
 * Forwards a request that needs an empty group, but first waits briefly for the
 * member lists to be stored, as the last member may only just have left.
 */
extern Outcome await_member_lists(Request *request);

#endif
