/*
 * member.c
 *	  What the coordinator keeps of each member of a group.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "kafka/coordinator/member.h"
#include "kafka/coordinator/subscription.h"

#define MAX_KEPT_BYTES ((Size) 256 * 1024 * 1024)

#define ITEM_OVERHEAD_BYTES	  64
#define MEMBER_OVERHEAD_BYTES 2048 /* with its ids, and perhaps a group of its own */

static MemoryContext
member_context(void)
{
	static MemoryContext context;

	if (context == NULL)
		context = AllocSetContextCreate(TopMemoryContext, "Kafka members", ALLOCSET_DEFAULT_SIZES);
	return context;
}

bool
members_are_at_limit(void)
{
	MemoryContext		  context = member_context();
	MemoryContextCounters usage = {0};

	if (MemoryContextMemAllocated(context, false) < MAX_KEPT_BYTES)
		return false;
	/* The context keeps its blocks after their contents are freed, so subtract the free space. */
	context->methods->stats(context, NULL, NULL, &usage, false);
	return usage.totalspace - usage.freespace >= MAX_KEPT_BYTES;
}

Size
named_bytes_size(const NamedBytes *item)
{
	return strlen(item->name) + Max(item->bytes.len, 0) + ITEM_OVERHEAD_BYTES;
}

Size
names_size(List *names)
{
	Size	  size = 0;
	ListCell *cell;

	foreach (cell, names)
		size += strlen(lfirst(cell)) + ITEM_OVERHEAD_BYTES;
	return size;
}

static Size
string_size(const char *string)
{
	return string != NULL ? strlen(string) : 0;
}

Size
member_size(const GroupMember *member)
{
	const ConsumerState *consumer = &member->consumer;
	Size				 size =
		MEMBER_OVERHEAD_BYTES + Max(member->assignment.len, 0) + names_size(member->topics) +
		names_size(consumer->names) + string_size(consumer->pattern) + string_size(consumer->rack) +
		sizeof(SetPartition) *
			(consumer->subscribed.count + consumer->target.count + consumer->assigned.count);
	ListCell *cell;

	foreach (cell, member->protocols)
		size += named_bytes_size(lfirst(cell));
	return size;
}

static char *
keep_string(const char *string)
{
	return string != NULL ? MemoryContextStrdup(member_context(), string) : NULL;
}

void
replace_string(char **place, const char *string)
{
	char *copy = keep_string(string);

	if (*place != NULL)
		pfree(*place);
	*place = copy;
}

void
replace_bytes(Bytes *place, Bytes bytes)
{
	if (place->len > 0)
		pfree(unconstify(char *, place->data));
	*place = (Bytes){NULL, 0};
	if (bytes.len > 0)
		*place =
			(Bytes){memcpy(MemoryContextAlloc(member_context(), bytes.len), bytes.data, bytes.len),
					bytes.len};
}

List *
keep_in_list(List *list, void *item)
{
	MemoryContext previous = MemoryContextSwitchTo(member_context());

	list = lappend(list, item);
	MemoryContextSwitchTo(previous);
	return list;
}

List *
keep_in_int_list(List *list, int item)
{
	MemoryContext previous = MemoryContextSwitchTo(member_context());

	list = lappend_int(list, item);
	MemoryContextSwitchTo(previous);
	return list;
}

void *
keep_zeroed(Size size)
{
	return MemoryContextAllocZero(member_context(), size);
}

void
replace_set(PartitionSet *place, PartitionSet set)
{
	Bytes bytes = set_as_bytes(*place);

	replace_bytes(&bytes, set_as_bytes(set));
	*place = set_from_bytes(bytes);
}

void
replace_names(List **place, List *names)
{
	List	 *copy = NIL;
	ListCell *cell;

	foreach (cell, names)
		copy = keep_in_list(copy, keep_string(lfirst(cell)));
	list_free_deep(*place);
	*place = copy;
}

static const NamedBytes *
find_protocol(const GroupMember *member, const char *name)
{
	ListCell *cell;

	foreach (cell, member->protocols)
		if (strcmp(((NamedBytes *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

Bytes
member_metadata(const GroupMember *member, const char *protocol)
{
	const NamedBytes *found = protocol != NULL ? find_protocol(member, protocol) : NULL;

	return found != NULL ? found->bytes : NULL_BYTES;
}

bool
members_support(List *members, const char *protocol, const GroupMember *except)
{
	ListCell *cell;

	foreach (cell, members)
		if (lfirst(cell) != except && member_is_classic(lfirst(cell)) &&
			find_protocol(lfirst(cell), protocol) == NULL)
			return false;
	return true;
}

const char *
members_elect_protocol(List *members)
{
	List	 *candidates = NIL;
	int		  votes[MAX_GROUP_PROTOCOLS] = {0};
	int		  winner = 0;
	ListCell *cell;

	foreach (cell, ((GroupMember *) linitial(members))->protocols)
	{
		const char *name = ((NamedBytes *) lfirst(cell))->name;

		if (members_support(members, name, NULL))
			candidates = lappend(candidates, unconstify(char *, name));
	}
	foreach (cell, members)
	{
		ListCell *choice;

		foreach (choice, ((GroupMember *) lfirst(cell))->protocols)
		{
			int position = name_position(candidates, ((NamedBytes *) lfirst(choice))->name);

			if (position < 0)
				continue;
			if (++votes[position] > votes[winner])
				winner = position;
			break;
		}
	}
	if (candidates == NIL)
		elog(ERROR, "members of a Kafka group have no protocol in common");
	return list_nth(candidates, winner);
}

static void
forget_protocols(GroupMember *member)
{
	ListCell *cell;

	foreach (cell, member->protocols)
	{
		NamedBytes *protocol = lfirst(cell);

		pfree(unconstify(char *, protocol->name));
		replace_bytes(&protocol->bytes, NULL_BYTES);
	}
	list_free_deep(member->protocols);
	member->protocols = NIL;
}

bool
member_has_protocols(const GroupMember *member, const JoinGroupRequest *body)
{
	if (list_length(member->protocols) != body->protocols.count)
		return false;
	for (int i = 0; i < body->protocols.count; i++)
	{
		const NamedBytes *old = list_nth(member->protocols, i);
		const NamedBytes *new = &body->protocols.items[i];

		if (strcmp(old->name, new->name) != 0 || old->bytes.len != new->bytes.len ||
			(old->bytes.len > 0 && memcmp(old->bytes.data, new->bytes.data, old->bytes.len) != 0))
			return false;
	}
	return true;
}

void
member_update(GroupMember *member, const Request *request, List *topics)
{
	const JoinGroupRequest *body = request->body;

	member_set_client(member, request, request_client_id(request));
	replace_names(&member->topics, topics);
	member->session_timeout_ms = body->session_timeout_ms;
	member->rebalance_timeout_ms =
		body->rebalance_timeout_ms > 0 ? body->rebalance_timeout_ms : body->session_timeout_ms;
	member_set_protocols(member, body->protocols.items, body->protocols.count);
}

void
member_set_client(GroupMember *member, const Request *request, const char *client_id)
{
	member->role = request->client.role;
	replace_string(&member->client_id, client_id);
	replace_string(&member->host, psprintf("/%s", request->connection->host));
}

void
member_set_protocols(GroupMember *member, const NamedBytes *protocols, int count)
{
	Assert(count <= MAX_GROUP_PROTOCOLS);
	forget_protocols(member);
	for (int i = 0; i < count; i++)
	{
		NamedBytes *copy = keep_zeroed(sizeof(NamedBytes));

		copy->name = keep_string(protocols[i].name);
		replace_bytes(&copy->bytes, protocols[i].bytes);
		member->protocols = keep_in_list(member->protocols, copy);
	}
}

void
member_forget_subscription(GroupMember *member)
{
	replace_names(&member->consumer.names, NIL);
	replace_string(&member->consumer.pattern, NULL);
	replace_string(&member->consumer.assignor, NULL);
	replace_string(&member->consumer.rack, NULL);
}

void
member_forget_consumer(GroupMember *member)
{
	member_forget_subscription(member);
	replace_set(&member->consumer.subscribed, (PartitionSet){0});
	replace_set(&member->consumer.target, (PartitionSet){0});
	replace_set(&member->consumer.assigned, (PartitionSet){0});
	replace_set(&member->consumer.revoking, (PartitionSet){0});
	member->consumer = (ConsumerState){.previous_epoch = NO_EPOCH};
	member->deadline = 0;
}

const char *
make_member_id(const char *prefix)
{
	uint16 random[8];

	if (!pg_strong_random(random, sizeof(random)))
		elog(ERROR, "could not generate a member id");
	return psprintf("%s-%04x%04x-%04x-%04x-%04x-%04x%04x%04x", prefix, random[0], random[1],
					random[2], random[3], random[4], random[5], random[6], random[7]);
}

GroupMember *
member_create(const char *id, const char *instance_id)
{
	GroupMember *member = keep_zeroed(sizeof(GroupMember));

	member->consumer.previous_epoch = NO_EPOCH;
	member->id = keep_string(id);
	member->instance_id = keep_string(instance_id);
	return member;
}

void
member_free(GroupMember *member)
{
	forget_protocols(member);
	member_forget_consumer(member);
	list_free_deep(member->topics);
	replace_bytes(&member->assignment, NULL_BYTES);
	replace_string(&member->id, NULL);
	replace_string(&member->instance_id, NULL);
	replace_string(&member->client_id, NULL);
	replace_string(&member->host, NULL);
	pfree(member);
}
