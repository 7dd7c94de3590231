// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A key file holds 64 hexadecimal digits. */
#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <npuq/channel.h>

#include "channel/key.h"
#include "common/error.h"

#define DIGITS (NPUQ_KEY_TEXT_SIZE - 1)
#define LONGEST_FILE 1024
#define UTF8_BOM "\xef\xbb\xbf"
#define NOT_A_KEY "%s is not a key from 'npuq channel keygen': "

int npuq_key_generate(char text[NPUQ_KEY_TEXT_SIZE])
{
	uint8_t key[NPUQ_KEY_SIZE];
	bool made = RAND_priv_bytes(key, sizeof(key)) == 1 &&
		    OPENSSL_buf2hexstr_ex(text, NPUQ_KEY_TEXT_SIZE, NULL, key, sizeof(key), '\0');

	explicit_bzero(key, sizeof(key));
	return made ? 0 : npuq_fail(-EIO, "OpenSSL has no random numbers");
}

/* The sentences never quote the text, which may be a secret. */
static int parse(const char *path, char *text, size_t size, uint8_t key[NPUQ_KEY_SIZE])
{
	size_t digits = 0;

	if (size > LONGEST_FILE)
		return npuq_fail(-EINVAL, NOT_A_KEY "it is too long", path);
	if (memchr(text, '\0', size))
		return npuq_fail(-EINVAL, NOT_A_KEY "it is binary, or UTF-16 text", path);
	for (size_t at = strncmp(text, UTF8_BOM, 3) ? 0 : 3; at < size; at++) {
		if (isxdigit((unsigned char)text[at]))
			text[digits++] = text[at];
		else if (!isspace((unsigned char)text[at]))
			return npuq_fail(-EINVAL, NOT_A_KEY "byte %zu is not a hexadecimal digit",
					 path, at + 1);
	}
	text[digits] = '\0';
	if (digits != DIGITS || !OPENSSL_hexstr2buf_ex(key, NPUQ_KEY_SIZE, NULL, text, '\0'))
		return npuq_fail(-EINVAL, NOT_A_KEY "it has %zu digits, not %d", path, digits,
				 DIGITS);
	return 0;
}

int npuq_key_load(const char *path, struct npuq_tls **out)
{
	char text[LONGEST_FILE + 2] = "";
	FILE *file = fopen(path, "re");
	uint8_t key[NPUQ_KEY_SIZE];
	struct stat status;
	size_t size;
	int ret;

	if (!file)
		return npuq_fail_errno("cannot open the key %s: %m", path);
	/* So that no copy stays in freed memory. */
	setvbuf(file, NULL, _IONBF, 0);
	size = fread(text, 1, LONGEST_FILE + 1, file);
	ret = ferror(file) ? npuq_fail_errno("cannot read the key %s: %m", path) :
			     parse(path, text, size, key);
	if (!ret && !fstat(fileno(file), &status) && S_ISREG(status.st_mode) &&
	    status.st_mode & S_IROTH)
		npuq_log(NPUQ_LOG_WARNING, "every user can read the key %s: give it mode 600",
			 path);
	if (!ret)
		ret = npuq_tls_create(key, out);
	explicit_bzero(text, sizeof(text));
	explicit_bzero(key, sizeof(key));
	fclose(file);
	return ret;
}
