/*
 * subscription.c
 *	  The topics that a member subscribes to, as lists of names.
 */
#include "postgres.h"

#include "kafka/coordinator/subscription.h"

int
name_position(List *names, const char *name)
{
	ListCell *cell;

	foreach (cell, names)
		if (strcmp(lfirst(cell), name) == 0)
			return foreach_current_index(cell);
	return -1;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

bool
same_names(List *a, List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	for (int i = 0; i < list_length(a); i++)
		if (strcmp(list_nth(a, i), list_nth(b, i)) != 0)
			return false;
	return true;
}

List *
sort_distinct(List *names)
{
	List	 *distinct = NIL;
	ListCell *cell;

	list_sort(names, compare_names);
	foreach (cell, names)
		if (distinct == NIL || strcmp(llast(distinct), lfirst(cell)) != 0)
			distinct = lappend(distinct, lfirst(cell));
	return distinct;
}

List *
words_as_names(const Word *words, int count)
{
	List *names = NIL;

	for (int i = 0; i < count; i++)
		names = lappend(names, unconstify(char *, words[i].value));
	return names;
}

Word *
names_as_words(List *names, int32 *count)
{
	Word *words = palloc(list_length(names) * sizeof(Word));

	*count = list_length(names);
	for (int i = 0; i < *count; i++)
		words[i].value = list_nth(names, i);
	return words;
}

List *
subscribed_topics(const JoinGroupRequest *body)
{
	WireReader	 reader = {0};
	Subscription subscription = {0};

	if (strcmp(body->protocol_type, CONSUMER_PROTOCOL_TYPE) != 0 || body->protocols.count == 0)
		return NIL;
	reader.rest = body->protocols.items[0].bytes;
	if (!wire_read(&reader, Subscription_layout, &subscription))
		return NIL;
	return sort_distinct(words_as_names(subscription.topics.items, subscription.topics.count));
}
