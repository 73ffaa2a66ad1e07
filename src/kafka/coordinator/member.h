/*
 * member.h
 *	  What the coordinator keeps of each member of a group.
 */
#ifndef TOPICS_KAFKA_MEMBER_H
#define TOPICS_KAFKA_MEMBER_H

#include "nodes/pg_list.h"

#include "kafka/coordinator/partition_set.h"
#include "kafka/server/connection.h"

#define MAX_GROUP_PROTOCOLS	  32
#define MAX_INSTANCE_ID_BYTES 249

/* Epochs with a meaning of their own.  A member that leaves for good sends -1. */
#define JOIN_EPOCH		   0
#define NO_EPOCH		   (-1)
#define STATIC_LEAVE_EPOCH (-2)

/* A JoinGroup or SyncGroup whose response must wait for other members. */
typedef struct HeldRequest
{
	ConnectionId  connection; /* 0 if there is none */
	RequestHeader header;
} HeldRequest;

/* What a member has in a group of the consumer protocol, even a classic member. */
typedef struct ConsumerState
{
	int32		 epoch;
	int32		 previous_epoch; /* NO_EPOCH until it first gets one */
	bool		 is_waiting;	 /* for others to give up part of its target */
	PartitionSet subscribed;	 /* the last partition of each of its topics */
	PartitionSet target;
	PartitionSet assigned;
	PartitionSet revoking; /* no longer assigned, but not yet given up */

	/* What the client has asked for.  Each may be NULL. */
	List *names;
	char *pattern;
	char *assignor;
	char *rack;

	/* These are not saved. */
	bool   is_admitted;		 /* it has the leases of its topics */
	uint64 resolved_changes; /* catalog_changes when its topics were looked up */
	Millis resolve_after;
} ConsumerState;

typedef struct GroupMember
{
	char	   *id;
	char	   *instance_id; /* NULL unless it is a static member */
	Oid			role;
	char	   *client_id;
	char	   *host;
	int32		session_timeout_ms;
	int32		rebalance_timeout_ms;
	List	   *protocols; /* of NamedBytes, best first; NIL unless it is classic */
	List	   *topics;	   /* the names that it subscribes to */
	Bytes		assignment;
	Millis		expires_at; /* unless it has a held request */
	Millis		deadline;	/* for a step that a consumer-protocol group awaits, or 0 */
	HeldRequest held;
	int32		number;		 /* of its saved row, or 0 */
	uint64		last_change; /* by its group's count */

	ConsumerState consumer;
} GroupMember;

static inline bool
member_is_classic(const GroupMember *member)
{
	return member->protocols != NIL;
}

/* As in Kafka, an id is the prefix and then something like a UUID. */
extern const char *make_member_id(const char *prefix);

extern GroupMember *member_create(const char *id, const char *instance_id);
extern void			member_free(GroupMember *member);

/* Copies the member's timeouts, protocols and other details from its JoinGroup. */
extern void	 member_update(GroupMember *member, const Request *request, List *topics);
extern void	 member_set_client(GroupMember *member, const Request *request, const char *client_id);
extern void	 member_set_protocols(GroupMember *member, const NamedBytes *protocols, int count);
extern bool	 member_has_protocols(const GroupMember *member, const JoinGroupRequest *body);
extern Bytes member_metadata(const GroupMember *member, const char *protocol);

/* The first forgets what the consumer protocol's client asked for, the second all of that state. */
extern void member_forget_subscription(GroupMember *member);
extern void member_forget_consumer(GroupMember *member);

/* Only classic members count. */
extern bool members_support(List *members, const char *protocol, const GroupMember *except);

/* Each member votes for its favourite among the protocols that all support. */
extern const char *members_elect_protocol(List *members);

/* Whether all groups together have taken as much memory as they may. */
extern bool members_are_at_limit(void);

/* Roughly the memory that these take when they are kept. */
extern Size named_bytes_size(const NamedBytes *item);
extern Size names_size(List *names);
extern Size member_size(const GroupMember *member);

/* These allocate in the groups' long-lived memory, and free the value that they replace. */
extern void	 replace_string(char **place, const char *string);
extern void	 replace_bytes(Bytes *place, Bytes bytes);
extern void	 replace_names(List **place, List *names);
extern void	 replace_set(PartitionSet *place, PartitionSet set);
extern List *keep_in_list(List *list, void *item);
extern List *keep_in_int_list(List *list, int item);
extern void *keep_zeroed(Size size);

#endif
