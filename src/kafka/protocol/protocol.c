/*
 * protocol.c
 *	  Request and response headers.
 */
#include "postgres.h"

#include "kafka/protocol/protocol.h"

/* clang-format off */
const Api kafka_apis[API_KEY_LIMIT] = {
#define API(api, key, min, max, flexible) \
	[key] = {#api, min, max, flexible, api##Request_layout, sizeof(api##Request), \
			 api##Response_layout, sizeof(api##Response)},
#include "kafka/protocol/messages.def"
};
/* clang-format on */

const char *
protocol_read_request(Bytes frame, RequestHeader *header, void **body)
{
	WireReader reader = {.rest = frame};
	const Api *api;

	*body = NULL;
	if (!wire_read(&reader, RequestHeader_layout, header))
		return reader.error;
	if (header->key < 0 || header->key >= API_KEY_LIMIT || kafka_apis[header->key].name == NULL)
		return "its API is not supported";
	api = &kafka_apis[header->key];
	if (header->version < api->min_version || header->version > api->max_version)
	{
		if (header->key != API_ApiVersions)
			return "its version is not supported";
		header->version = 0;
		return NULL;
	}

	reader.version = header->version;
	reader.flexible = header->version >= api->first_flexible;
	if (reader.flexible)
		wire_skip_tagged_fields(&reader);

	/* Bytes left over are ignored, as in Kafka: librdkafka sends some. */
	*body = palloc0(api->request_size);
	wire_read(&reader, api->request, *body);
	return reader.error;
}

void
protocol_write_response(StringInfo out, Patchwork *borrower, const RequestHeader *header,
						const void *response)
{
	const Api *api = &kafka_apis[header->key];
	bool	   flexible = header->version >= api->first_flexible;
	int		   start = wire_begin_frame(out);

	wire_write_integer(out, header->correlation_id, 4);
	/* A client reads ApiVersions before it knows our versions, so that header is never flexible. */
	if (flexible && header->key != API_ApiVersions)
		wire_write_integer(out, 0, 1);
	wire_write_borrowing(out, borrower, api->response, response, header->version, flexible);
	wire_end_frame(out, start);
}
