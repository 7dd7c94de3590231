// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "acl/codes.h"
#include "common/error.h"

static const struct npuq_acl_code codes[] = {
	{ 0, "see CANN's list of error codes" },
	{ 207003, "a value overflowed on an AI Core", true },
	{ 207016, "a value overflowed on a vector core", true },
	{ 207018, "the device is out of memory", true },
	{ 507010, "the device's heartbeat was lost", true },
	{ 507011, "the model failed to run" },
	{ 507013, "a DMA transfer failed" },
	{ 507014, "an AI Core timed out" },
	{ 507015, "an AI Core raised an exception" },
	{ 507016, "an AI Core hit a trap" },
	{ 507017, "an AI CPU timed out" },
	{ 507018, "an AI CPU raised an exception" },
	{ 507034, "a vector core timed out" },
	{ 507035, "a vector core raised an exception" },
	{ 507036, "a vector core hit a trap" },
	{ 507042, "an AI Core read out of bounds" },
	{ 507043, "an AI Core wrote out of bounds" },
	{ 507044, "a vector core read out of bounds" },
	{ 507045, "a vector core wrote out of bounds" },
	{ 507048, "an FFTS+ task timed out" },
	{ 507049, "an FFTS+ task raised an exception" },
	{ 507050, "an FFTS+ task hit a trap" },
	{ 507053, "the device's memory has an error" },
	{ 507054, "the device's memory has an error that ECC cannot correct" },
	{ 507901, "the connection to the device was closed", true },
};

_Static_assert(ARRAY_SIZE(codes) <= 64, "each has a bit");

const struct npuq_acl_code *npuq_acl_code(uint32_t code)
{
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (codes[i].code == code)
			return &codes[i];
	return codes;
}

uint64_t npuq_acl_code_bit(const struct npuq_acl_code *code)
{
	return 1ULL << (code - codes);
}
