// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "common/error.h"
#include "transport/preamble.h"
#include "transport/tls.h"

#define IDENTITY "npuq"
#define CIPHER "TLS_AES_128_GCM_SHA256"
#define BUFFER_SIZE (256 << 10)
/* Well within what RFC 8446, section 5.5, allows one AES-GCM key. */
#define RECORDS_PER_KEY (1 << 22)

struct npuq_tls {
	SSL_CTX *context;
	BIO_METHOD *method;
	uint8_t key[NPUQ_KEY_SIZE];
};

struct session {
	struct npuq_stream stream;
	struct npuq_stream *lower;
	SSL *ssl;
	/* The peer's first byte, or -1. */
	int first_byte;
	/* OpenSSL has asked for more than has come. */
	bool starved;
	unsigned int records;
	/* Encrypted bytes. Of the outgoing, those before out_posted are the lower stream's. */
	size_t in_start, in_end, out_posted, out_end;
	struct iovec piece;
	uint8_t *in, *out;
};

static struct session *session_of(struct npuq_stream *stream)
{
	return container_of(stream, struct session, stream);
}

static int read_encrypted(BIO *bio, char *to, size_t size, size_t *done)
{
	struct session *session = BIO_get_data(bio);
	size_t held = session->in_end - session->in_start;

	*done = size < held ? size : held;
	memcpy(to, session->in + session->in_start, *done);
	session->in_start += *done;
	session->starved = !held;
	BIO_clear_retry_flags(bio);
	if (!held)
		BIO_set_retry_read(bio);
	return held > 0;
}

static int write_encrypted(BIO *bio, const char *from, size_t size, size_t *done)
{
	struct session *session = BIO_get_data(bio);
	size_t room = BUFFER_SIZE - session->out_end;

	*done = size < room ? size : room;
	memcpy(session->out + session->out_end, from, *done);
	session->out_end += *done;
	BIO_clear_retry_flags(bio);
	if (!room)
		BIO_set_retry_write(bio);
	return room > 0;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

static int find_key(SSL *ssl, const unsigned char *identity, size_t length, SSL_SESSION **out)
{
	const struct npuq_tls *tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
	const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, (const unsigned char *)"\x13\x01");
	SSL_SESSION *keyed = SSL_SESSION_new();

	if (!keyed || !cipher || !SSL_SESSION_set1_master_key(keyed, tls->key, sizeof(tls->key)) ||
	    !SSL_SESSION_set_cipher(keyed, cipher) ||
	    !SSL_SESSION_set_protocol_version(keyed, TLS1_3_VERSION)) {
		SSL_SESSION_free(keyed);
		return false;
	}
	*out = keyed;
	return true;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const unsigned char **identity, size_t *length,
		     SSL_SESSION **out)
{
	*identity = (const unsigned char *)IDENTITY;
	*length = strlen(IDENTITY);
	return find_key(ssl, *identity, *length, out);
}

static bool configure(struct npuq_tls *tls)
{
	tls->context = SSL_CTX_new(TLS_method());
	tls->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "npuq");
	if (!tls->context || !tls->method)
		return false;
	SSL_CTX_set_psk_use_session_callback(tls->context, offer_key);
	SSL_CTX_set_psk_find_session_callback(tls->context, find_key);
	SSL_CTX_set_session_cache_mode(tls->context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_mode(tls->context, SSL_MODE_ENABLE_PARTIAL_WRITE);
	return SSL_CTX_set_app_data(tls->context, tls) &&
	       SSL_CTX_set_min_proto_version(tls->context, TLS1_3_VERSION) &&
	       SSL_CTX_set_ciphersuites(tls->context, CIPHER) &&
	       SSL_CTX_set_num_tickets(tls->context, 0) &&
	       BIO_meth_set_read_ex(tls->method, read_encrypted) &&
	       BIO_meth_set_write_ex(tls->method, write_encrypted) &&
	       BIO_meth_set_ctrl(tls->method, control);
}

static const char *openssl_reason(void)
{
	return ERR_reason_error_string(ERR_peek_error()) ?: "TLS failed";
}

int npuq_tls_create(const uint8_t key[NPUQ_KEY_SIZE], struct npuq_tls **out)
{
	struct npuq_tls *tls = calloc(1, sizeof(*tls));

	if (!tls)
		return npuq_fail_nomem();
	memcpy(tls->key, key, sizeof(tls->key));
	if (!configure(tls)) {
		npuq_tls_destroy(tls);
		return npuq_fail(-EIO, "cannot set TLS up: %s", openssl_reason());
	}
	*out = tls;
	return 0;
}

void npuq_tls_destroy(struct npuq_tls *tls)
{
	if (!tls)
		return;
	SSL_CTX_free(tls->context);
	BIO_meth_free(tls->method);
	OPENSSL_clear_free(tls, sizeof(*tls));
}

/* OpenSSL gives no answer to what is not TLS, and a plaintext sender should learn what is wrong. */
static void send_alert(struct session *session)
{
	static const uint8_t alert[] = { NPUQ_TLS_ALERT,	 3, 3, 0, 2, SSL3_AL_FATAL,
					 SSL_AD_PROTOCOL_VERSION };

	if (SSL_is_server(session->ssl) && !session->out_end) {
		memcpy(session->out, alert, sizeof(alert));
		session->out_end = sizeof(alert);
	}
}

static void explain_failure(struct session *session)
{
	struct npuq_stream *stream = &session->stream;
	int reason = ERR_GET_REASON(ERR_peek_error());

	if (session->first_byte == (NPUQ_WIRE_MAGIC & 0xff)) {
		send_alert(session);
		npuq_stream_fail(stream, -EKEYREJECTED,
				 "wrong key: this end has one, and the peer is in plaintext");
	} else if (session->first_byte != NPUQ_TLS_HANDSHAKE &&
		   session->first_byte != NPUQ_TLS_ALERT) {
		npuq_stream_fail(stream, -EPROTONOSUPPORT, "the peer is not an npuq channel");
	} else if (reason == SSL_R_BINDER_DOES_NOT_VERIFY ||
		   reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER ||
		   reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
		   reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
		npuq_stream_fail(stream, -EKEYREJECTED, "wrong key: the two ends' keys differ");
	} else {
		npuq_stream_fail(stream, -ECONNABORTED, openssl_reason());
	}
}

/* After a call that gave no bytes. */
static void check(struct session *session)
{
	int error = SSL_get_error(session->ssl, 0);

	if (error == SSL_ERROR_ZERO_RETURN)
		npuq_stream_fail(&session->stream, -ECONNRESET, "the peer closed the connection");
	else if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
		explain_failure(session);
}

static void encrypt_posted(struct session *session)
{
	struct npuq_stream *stream = &session->stream;
	size_t done;

	while (stream->out_count && !stream->error && session->out_end < BUFFER_SIZE) {
		ERR_clear_error();
		if (!SSL_write_ex(session->ssl, stream->out->iov_base, stream->out->iov_len,
				  &done)) {
			check(session);
			break;
		}
		npuq_stream_sent(stream, done);
		if (++session->records % RECORDS_PER_KEY == 0)
			SSL_key_update(session->ssl, SSL_KEY_UPDATE_NOT_REQUESTED);
	}
}

static void decrypt_posted(struct session *session)
{
	struct npuq_stream *stream = &session->stream;
	const struct iovec *to = &stream->in[0];
	size_t total = 0, done;

	if (!stream->in_count || stream->error || session->starved)
		return;
	ERR_clear_error();
	for (; total < to->iov_len; total += done) {
		if (!SSL_read_ex(session->ssl, (char *)to->iov_base + total, to->iov_len - total,
				 &done)) {
			check(session);
			break;
		}
	}
	if (total)
		npuq_stream_received(stream, total);
}

static void advance(struct npuq_stream *stream)
{
	struct session *session = session_of(stream);
	struct npuq_stream *lower = session->lower;

	if (lower->received) {
		session->in_start = 0;
		session->in_end = npuq_stream_take(lower);
		session->starved = false;
		if (session->first_byte < 0)
			session->first_byte = session->in[0];
	}
	if (!lower->out_count && session->out_posted == session->out_end)
		session->out_posted = session->out_end = 0;
	encrypt_posted(session);
	decrypt_posted(session);
	if (!lower->out_count && session->out_posted < session->out_end) {
		session->piece = (struct iovec){ session->out + session->out_posted,
						 session->out_end - session->out_posted };
		session->out_posted = session->out_end;
		npuq_stream_post_send(lower, &session->piece, 1);
	}
	if (!lower->in_count && session->in_start == session->in_end)
		npuq_stream_post_receive(lower, session->in, BUFFER_SIZE);
	stream->hung_up = lower->hung_up;
	if (lower->error && session->starved)
		npuq_stream_fail(stream, lower->error, lower->trouble);
}

static void free_session(struct session *session)
{
	SSL_free(session->ssl);
	free(session->in);
	free(session);
}

static void close_session(struct npuq_stream *stream)
{
	struct session *session = session_of(stream);

	stream->in_count = 0;
	advance(stream);
	session->lower->close(session->lower);
	free_session(session);
}

int npuq_tls_wrap(struct npuq_tls *tls, bool accepting, struct npuq_stream **stream)
{
	struct session *session = calloc(1, sizeof(*session));
	BIO *bio;

	if (!session)
		return -ENOMEM;
	session->in = malloc(2 * (size_t)BUFFER_SIZE);
	session->ssl = SSL_new(tls->context);
	bio = session->in && session->ssl ? BIO_new(tls->method) : NULL;
	if (!bio) {
		free_session(session);
		return -ENOMEM;
	}
	BIO_set_data(bio, session);
	BIO_set_init(bio, true);
	SSL_set_bio(session->ssl, bio, bio);
	/* Only the key can end a handshake: one end has no certificate, and the other trusts none. */
	SSL_set_verify(session->ssl, accepting ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
	if (accepting)
		SSL_set_accept_state(session->ssl);
	else
		SSL_set_connect_state(session->ssl);
	session->stream = (struct npuq_stream){ advance, close_session, (*stream)->loop };
	session->lower = *stream;
	session->out = session->in + BUFFER_SIZE;
	session->first_byte = -1;
	*stream = &session->stream;
	return 0;
}
