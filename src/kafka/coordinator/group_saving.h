/*
 * group_saving.h
 *	  Having changes to live groups saved before their members hear of them.
 */
#ifndef TOPICS_KAFKA_GROUP_SAVING_H
#define TOPICS_KAFKA_GROUP_SAVING_H

#include "kafka/coordinator/live_group.h"

/* Notes a change to the group, and to the member unless that is NULL. */
extern void save_soon(LiveGroup *group, GroupMember *member);

/* Notes that the member is about to be freed. */
extern void save_departure(LiveGroup *group, const GroupMember *member);

/* Answers a held request once the group's changes so far are saved. */
extern void answer_when_saved(LiveGroup *group, const HeldRequest *held, const void *response);

/* The same for the request in hand, whose response is complete.  The group may be NULL. */
extern Outcome reply_when_saved(LiveGroup *group, Request *request);

/* Sends changes to the group worker, and delivers answers.  Returns when to call again. */
extern Millis groups_save(void);

extern bool groups_have_unsaved(void);

#endif
