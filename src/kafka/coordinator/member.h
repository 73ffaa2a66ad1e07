/*
 * member.h
 *	  What the coordinator keeps of each member of a group.
 */
#ifndef TOPICS_KAFKA_MEMBER_H
#define TOPICS_KAFKA_MEMBER_H

#include "nodes/pg_list.h"

#include "kafka/server/connection.h"

#define MAX_GROUP_PROTOCOLS 32

/* A JoinGroup or SyncGroup whose response must wait for other members. */
typedef struct HeldRequest
{
	ConnectionId  connection; /* 0 if there is none */
	RequestHeader header;
} HeldRequest;

typedef struct GroupMember
{
	char	   *id;
	char	   *instance_id; /* NULL unless it is a static member */
	Oid			role;
	char	   *client_id;
	char	   *host;
	int32		session_timeout_ms;
	int32		rebalance_timeout_ms;
	List	   *protocols; /* of NamedBytes, best first */
	List	   *topics;	   /* the names that it subscribes to */
	Bytes		assignment;
	Millis		expires_at; /* unless it has a held request */
	HeldRequest held;
} GroupMember;

extern GroupMember *member_create(const char *id, const char *instance_id);
extern void			member_free(GroupMember *member);

/* Copies the member's timeouts, protocols and other details from its JoinGroup. */
extern void	 member_update(GroupMember *member, const Request *request, List *topics);
extern bool	 member_has_protocols(const GroupMember *member, const JoinGroupRequest *body);
extern Bytes member_metadata(const GroupMember *member, const char *protocol);

extern bool members_support(List *members, const char *protocol, const GroupMember *except);

/* Each member votes for its favourite among the protocols that all support. */
extern const char *members_elect_protocol(List *members);

/* Whether all groups together have taken as much memory as they may. */
extern bool members_are_at_limit(void);

/* Roughly the memory that these take when they are kept. */
extern Size named_bytes_size(const NamedBytes *item);
extern Size member_size(const GroupMember *member);

/* These allocate in the groups' long-lived memory, and free the value that they replace. */
extern void	 replace_string(char **place, const char *string);
extern void	 replace_bytes(Bytes *place, Bytes bytes);
extern void	 replace_names(List **place, List *names);
extern List *keep_in_list(List *list, void *item);

#endif
