/*
 * kafka_request_fuzz.c
 *	  A Kafka request, and what consumers put inside theirs.
 *
 * Sources: src/kafka/protocol/wire.c src/kafka/protocol/protocol.c src/util/bytes.c
 */
#include "postgres.h"

#include "kafka/protocol/protocol.h"

#include "fuzz.h"

/* No element's struct is larger, and each takes at least a byte of input. */
#define MAX_MEMORY_PER_BYTE 256

static Bytes
encode(const RequestHeader *header, const void *body)
{
	const Api	  *api = &kafka_apis[header->key];
	bool		   flexible = header->version >= api->first_flexible;
	StringInfoData frame;

	initStringInfo(&frame);
	wire_write(&frame, RequestHeader_layout, header, 0, false);
	if (flexible)
		wire_write_integer(&frame, 0, 1);
	wire_write(&frame, api->request, body, header->version, flexible);
	return contents(&frame);
}

static void
check_element_limit(int count, bool accepted)
{
	RequestHeader		header = {API_DeleteGroups, 2};
	DeleteGroupsRequest request;
	void			   *body;

	wire_allocate(request.groups, count);
	FUZZ_CHECK((protocol_read_request(encode(&header, &request), &header, &body) == NULL) ==
			   accepted);
}

void
fuzz_prepare(void)
{
	ProducePartition partition = {3, {"records", 7}};
	ProduceTopic	 topic = {"orders", {&partition, 1}};
	ProduceRequest	 produce = {NULL, -1, 1000, {&topic, 1}};

	for (int key = 0; key < API_KEY_LIMIT; key++)
	{
		const Api *api = &kafka_apis[key];

		for (int16 version = api->min_version; api->name && version <= api->max_version; version++)
			fuzz_add_seed(encode(&(RequestHeader){(int16) key, version, 1, {"fuzz", 4}},
								 key == API_Produce ? &produce : palloc0(api->request_size)));
	}
	check_element_limit(MAX_WIRE_ELEMENTS, true);
	check_element_limit(MAX_WIRE_ELEMENTS + 1, false);
}

void
fuzz_one(Bytes input)
{
	RequestHeader header = {0};
	void		 *body;
	const char	 *problem;
	Bytes		  written;

	wire_read(&(WireReader){.rest = input}, Subscription_layout, &(Subscription){0});
	wire_read(&(WireReader){.rest = input}, Assignment_layout, &(Assignment){0});

	fuzz_peak_memory();
	problem = protocol_read_request(input, &header, &body);
	FUZZ_CHECK(fuzz_peak_memory() <= 1024 + (size_t) input.len * MAX_MEMORY_PER_BYTE);
	if (problem != NULL || body == NULL)
		return;

	/* What was read, once written, reads back as the same; and no part of it does. */
	written = encode(&header, body);
	FUZZ_CHECK(protocol_read_request(written, &header, &body) == NULL);
	FUZZ_CHECK(same_bytes(written, encode(&header, body)));
	written.len--;
	FUZZ_CHECK(protocol_read_request(written, &header, &body) != NULL);
}
