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

static const char *
if_set(const char *setting)
{
	return setting[0] != '\0' ? setting : NULL;
}

/* A client need not show a certificate, but one that it shows must be good. */
static bool
load_authorities(SSL_CTX *fresh)
{
	STACK_OF(X509_NAME) * names;
	X509_STORE *store = SSL_CTX_get_cert_store(fresh);

	if (if_set(ssl_ca_file) == NULL)
		return true;
	if (SSL_CTX_load_verify_locations(fresh, ssl_ca_file, NULL) != 1 ||
		(names = SSL_load_client_CA_file(ssl_ca_file)) == NULL)
		return false;
	SSL_CTX_set_client_CA_list(fresh, names);
	SSL_CTX_set_verify(fresh, SSL_VERIFY_PEER, NULL);

	if (if_set(ssl_crl_file) == NULL && if_set(ssl_crl_dir) == NULL)
		return true;
	return X509_STORE_load_locations(store, if_set(ssl_crl_file), if_set(ssl_crl_dir)) == 1 &&
		   X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL) == 1;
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

	if (!load_authorities(fresh))
	{
		SSL_CTX_free(fresh);
		ereport(elevel,
				(errcode(ERRCODE_CONFIG_FILE_ERROR),
				 errmsg("could not load the authorities for Kafka clients' certificates: %s",
						tls_last_error()),
				 errhint("Check ssl_ca_file, ssl_crl_file and ssl_crl_dir.")));
		return;
	}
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

/* Empty if there is none, or if a zero byte in it would make it pass for a shorter one. */
static const char *
read_common_name(X509_NAME *name)
{
	int	  length = X509_NAME_get_text_by_NID(name, NID_commonName, NULL, 0);
	char *text = palloc0(Max(length, 0) + 1);

	if (length > 0)
		X509_NAME_get_text_by_NID(name, NID_commonName, text, length + 1);
	return (int) strlen(text) == length ? text : "";
}

/* This format escapes zero bytes, and all that are not ASCII. */
static const char *
read_subject(X509_NAME *name)
{
	BIO	 *printed = BIO_new(BIO_s_mem());
	char *text = NULL;

	if (printed != NULL && X509_NAME_print_ex(printed, name, 0, XN_FLAG_RFC2253) > 0)
	{
		int length = BIO_pending(printed);

		if ((text = palloc_extended(length + 1, MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO)) != NULL)
			BIO_read(printed, text, length);
	}
	BIO_free(printed);
	return text != NULL ? text : "";
}

bool
tls_peer_names(TlsSession *session, const char **common_name, const char **subject)
{
	X509 *certificate = SSL_get_peer_certificate(session);

	/* The session keeps a reference of its own. */
	X509_free(certificate);
	if (certificate == NULL || SSL_get_verify_result(session) != X509_V_OK)
		return false;
	*common_name = read_common_name(X509_get_subject_name(certificate));
	*subject = read_subject(X509_get_subject_name(certificate));
	return true;
}
