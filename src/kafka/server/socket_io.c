/*
 * socket_io.c
 *	  Moving bytes between a connection's socket and its buffers.
 */
#include "postgres.h"

#include <sys/socket.h>
#include <sys/uio.h>

#include "kafka/process/registry.h"
#include "kafka/server/buffers.h"
#include "kafka/server/socket_io.h"

/* A fast client could keep its socket ready for all of a huge message. */
#define MAX_BYTES_PER_TURN (4 * 1024 * 1024)

#define PIECES_PER_SEND 256

static void
note_io_failure(Connection *connection)
{
	if (errno == EPROTO && connection->tls != NULL)
		connection_close(connection, psprintf("TLS failed: %s", tls_last_error()));
	else if (errno != EWOULDBLOCK && errno != EINTR)
		connection->input_ended = connection->hung_up = true;
}

void
connection_receive(Connection *connection)
{
	StringInfo in = &connection->in;
	int		   room;

	for (int total = 0;
		 total < MAX_BYTES_PER_TURN && (room = connection_input_room(connection)) > 0;)
	{
		ssize_t got;

		got = connection->tls ? tls_read(connection->tls, in->data + in->len, room)
							  : recv(connection->watch.socket, in->data + in->len, room, 0);
		if (got <= 0)
		{
			if (got == 0)
				connection->input_ended = connection->hung_up = true;
			else
				note_io_failure(connection);
			return;
		}

		/* A client that asks for more only after we have sent it everything seems to be reading. */
		if (connection->fetches.answered_at != 0 && unread(in) == 0 &&
			unread(&connection->out) == 0)
			share_set_proven(&connection->out_share, true);
		in->len += (int) got;
		total += (int) got;
		registry_note_bytes(connection_slot(connection), got, 0);
		share_note_moved(&connection->in_share, got);
		connection->active_at = clock_now();
		if (got < room && connection->tls == NULL)
			return;
	}
}

static void
note_sent(Connection *connection, ssize_t sent)
{
	connection->out.cursor += (int) sent;
	registry_note_bytes(connection_slot(connection), 0, sent);
	share_note_moved(&connection->out_share, sent);
	connection->active_at = clock_now();
}

/* Returns whether the socket took all that it was offered.  connection_transmit notices failures. */
static bool
send_pieces(Connection *connection, const Patchwork *out)
{
	struct iovec pieces[PIECES_PER_SEND];
	int			 count = 0;
	int			 end = connection->out.cursor;
	ssize_t		 sent;

	for (; count < PIECES_PER_SEND && end < connection->out.len; count++)
	{
		Bytes piece = patchwork_piece(out, end);

		pieces[count] = (struct iovec){unconstify(char *, piece.data), piece.len};
		end += piece.len;
	}
	sent = writev(connection->watch.socket, pieces, count);
	if (sent > 0)
		note_sent(connection, sent);
	return connection->out.cursor == end;
}

void
connection_transmit_borrowed(Connection *connection, Patchwork *out)
{
	int	 start = connection->out.cursor;
	bool has_room = out->patches != NIL && connection->tls == NULL && !connection->closed;

	Assert(out->buffer == &connection->out);
	while (has_room && unread(out->buffer) > 0 && out->buffer->cursor - start < MAX_BYTES_PER_TURN)
		has_room = send_pieces(connection, out);
	patchwork_fill(out, connection->out.cursor);
}

void
connection_transmit(Connection *connection)
{
	StringInfo out = &connection->out;

	for (int total = 0; total < MAX_BYTES_PER_TURN && unread(out) > 0;)
	{
		const char *start = out->data + out->cursor;
		ssize_t		sent = connection->tls ? tls_write(connection->tls, start, unread(out))
										   : send(connection->watch.socket, start, unread(out), 0);

		if (sent <= 0)
		{
			if (sent == 0 || (errno != EWOULDBLOCK && errno != EINTR))
				connection_close(connection, NULL);
			return;
		}
		note_sent(connection, sent);
		total += (int) sent;
	}
}
