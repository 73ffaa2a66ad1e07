/*
 * repeat.h
 *	  Making a change to a distributed topic on every node.
 */
#ifndef TOPICS_REPEAT_H
#define TOPICS_REPEAT_H

#include "nodes/nodes.h"

#include "meta/topic.h"

extern void repeat_init(void);

/* Raises 0A000, saying that "what" does not work. */
extern void refuse_if_distributed(const Topic *topic, const char *what);

/* For the event triggers: after a command that may have changed privileges, and at a drop. */
extern void repeat_privileges(Node *command);
extern void repeat_drop(int32 topic_id);

#endif
