/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The error codes that reach AscendCL's exception callback. */
#ifndef NPUQ_ACL_CODES_H
#define NPUQ_ACL_CODES_H

#include <stdbool.h>
#include <stdint.h>

struct npuq_acl_code {
	uint32_t code;
	const char *meaning;
	/* It is no operator's fault. */
	bool is_notice;
};

/* Never null: all unknown codes share one entry. */
const struct npuq_acl_code *npuq_acl_code(uint32_t code);

/* A bit that no other entry has. */
uint64_t npuq_acl_code_bit(const struct npuq_acl_code *code);

#endif
