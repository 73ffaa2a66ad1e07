/*
 * tls.c
 *	  TLS on non-blocking sockets, with the server's certificate and settings.
 *
 * The server's own TLS code blocks during the handshake, so it is of no use here.
 */
#include "postgres.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "libpq/libpq.h"
#include "utils/guc.h"

#include "kafka/server/tls.h"

static SSL_CTX *context;

const char *
tls_last_error(void)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	return reason != NULL ? reason : "no reason given";
}

static int
read_passphrase(char *buffer, int size, int writing, void *allowed)
{
	if (allowed == NULL || ssl_passphrase_command[0] == '\0')
		return 0;
	return run_ssl_passphrase_command("Enter PEM pass phrase:", false, buffer, size);
}

static int
openssl_version(int setting)
{
	return setting == PG_TLS_ANY ? 0 : TLS1_VERSION + (setting - PG_TLS1_VERSION);
}

void
tls_load_certificate(int elevel, bool at_start)
{
	SSL_CTX *fresh;

	ERR_clear_error();
	fresh = SSL_CTX_new(TLS_server_method());
	if (fresh == NULL)
		elog(ERROR, "could not create a TLS context: %s", tls_last_error());
	SSL_CTX_set_default_passwd_cb(fresh, read_passphrase);
	if (at_start || ssl_passphrase_command_supports_reload)
		SSL_CTX_set_default_passwd_cb_userdata(fresh, fresh);
	SSL_CTX_set_mode(fresh, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
								SSL_MODE_RELEASE_BUFFERS);
	SSL_CTX_set_options(fresh, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION | SSL_OP_NO_TICKET |
								   SSL_OP_CIPHER_SERVER_PREFERENCE);
#ifdef SSL_OP_IGNORE_UNEXPECTED_EOF
	/* Frames carry their lengths, so we notice a truncated stream anyway. */
	SSL_CTX_set_options(fresh, SSL_OP_IGNORE_UNEXPECTED_EOF);
#endif
	SSL_CTX_set_session_cache_mode(fresh, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(fresh, 0);

	if (SSL_CTX_use_certificate_chain_file(fresh, ssl_cert_file) == 1 &&
		check_ssl_key_file_permissions(ssl_key_file, false) &&
		SSL_CTX_use_PrivateKey_file(fresh, ssl_key_file, SSL_FILETYPE_PEM) == 1 &&
		SSL_CTX_check_private_key(fresh) == 1 &&
		SSL_CTX_set_min_proto_version(fresh, openssl_version(ssl_min_protocol_version)) == 1 &&
		SSL_CTX_set_max_proto_version(fresh, openssl_version(ssl_max_protocol_version)) == 1 &&
		SSL_CTX_set_cipher_list(fresh, GetConfigOption("ssl_ciphers", false, false)) == 1)
	{
		SSL_CTX_free(context);
		context = fresh;
		return;
	}
	SSL_CTX_free(fresh);
	ereport(elevel,
			(errcode(ERRCODE_CONFIG_FILE_ERROR),
			 errmsg("could not load certificate \"%s\" and key \"%s\" for Kafka clients: %s",
					ssl_cert_file, ssl_key_file, tls_last_error()),
			 errhint("Check ssl_cert_file and ssl_key_file.")));
}

TlsSession *
tls_open(pgsocket socket)
{
	SSL *session = SSL_new(context);

	if (session == NULL || SSL_set_fd(session, socket) != 1)
	{
		SSL_free(session);
		return NULL;
	}
	SSL_set_accept_state(session);
	return session;
}

void
tls_close(TlsSession *session)
{
	if (SSL_is_init_finished(session))
		SSL_shutdown(session);
	SSL_free(session);
}

static ssize_t
as_system_call(SSL *session, int result)
{
	switch (SSL_get_error(session, result))
	{
		case SSL_ERROR_NONE:
			return result;
		case SSL_ERROR_ZERO_RETURN:
			return 0;
		case SSL_ERROR_WANT_READ:
		case SSL_ERROR_WANT_WRITE:
			errno = EWOULDBLOCK;
			return -1;
		case SSL_ERROR_SYSCALL:
			errno = ECONNRESET;
			break;
		default:
			errno = EPROTO;
			break;
	}
	/* OpenSSL forbids sending a shutdown alert after these errors. */
	SSL_set_quiet_shutdown(session, 1);
	return -1;
}

ssize_t
tls_read(TlsSession *session, char *buffer, int size)
{
	ERR_clear_error();
	return as_system_call(session, SSL_read(session, buffer, size));
}

ssize_t
tls_write(TlsSession *session, const char *buffer, int size)
{
	ERR_clear_error();
	return as_system_call(session, SSL_write(session, buffer, size));
}

bool
tls_has_input(TlsSession *session)
{
	return SSL_pending(session) > 0;
}

bool
tls_wants_to_write(TlsSession *session)
{
	return SSL_want_write(session);
}
