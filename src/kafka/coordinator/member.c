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
member_size(const GroupMember *member)
{
	Size size = MEMBER_OVERHEAD_BYTES + Max(member->assignment.len, 0) +
				(Size) list_length(member->topics) * ITEM_OVERHEAD_BYTES;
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
		if (lfirst(cell) != except && find_protocol(lfirst(cell), protocol) == NULL)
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

	member->role = request->client.role;
	replace_string(&member->client_id, request_client_id(request));
	replace_string(&member->host, psprintf("/%s", request->connection->host));
	replace_names(&member->topics, topics);
	member->session_timeout_ms = body->session_timeout_ms;
	member->rebalance_timeout_ms =
		body->rebalance_timeout_ms > 0 ? body->rebalance_timeout_ms : body->session_timeout_ms;
	Assert(body->protocols.count <= MAX_GROUP_PROTOCOLS);
	forget_protocols(member);
	wire_foreach (NamedBytes, protocol, body->protocols)
	{
		NamedBytes *copy = MemoryContextAllocZero(member_context(), sizeof(NamedBytes));

		copy->name = keep_string(protocol->name);
		replace_bytes(&copy->bytes, protocol->bytes);
		member->protocols = keep_in_list(member->protocols, copy);
	}
}

GroupMember *
member_create(const char *id, const char *instance_id)
{
	GroupMember *member = MemoryContextAllocZero(member_context(), sizeof(GroupMember));

	member->id = keep_string(id);
	member->instance_id = keep_string(instance_id);
	return member;
}

void
member_free(GroupMember *member)
{
	forget_protocols(member);
	list_free_deep(member->topics);
	replace_bytes(&member->assignment, NULL_BYTES);
	replace_string(&member->id, NULL);
	replace_string(&member->instance_id, NULL);
	replace_string(&member->client_id, NULL);
	replace_string(&member->host, NULL);
	pfree(member);
}
