// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The bytes of a message of named tensors, as a channel's peer might send them. */
#include <stdlib.h>

#include "fuzz.h"
#include "queue/message_helpers.h"
#include "tensor/contents.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct npuq_bytes sample = sample_message_bytes();

	if (getenv("NPUQ_SEEDS"))
		must(npuq_file_save(textf("%s/message/sample", getenv("NPUQ_SEEDS")),
				    NPUQ_FILE_REPLACE, sample.data, sample.size));
	return 0;
}

/* A writer must take whatever a reader has let through, or a stage could not pass it on. */
static void check_with_writer(struct npuq_contents *contents, size_t size)
{
	struct npuq_contents_draft draft = { contents->tensors, contents->message.count };
	const char *meta;
	uint64_t needed;

	if (npuq_message_meta(&contents->message, &meta))
		return;
	if (contents->message.has_meta)
		draft.meta = (struct npuq_text){ meta, strlen(meta) };
	require(!npuq_contents_measure(&draft, &needed));
	require(needed == size || (!draft.meta.data && !*draft.tensors->name));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct npuq_bytes bytes = { data, size };
	const struct npuq_message *message;
	struct npuq_contents *contents;

	if (npuq_contents_read(bytes, &contents))
		return 0;
	inputs_accepted++;
	message = &contents->message;
	require(lies_within(message, bytes));
	for (unsigned int i = 0; i < message->count; i++)
		require(npuq_message_find(message, message->tensors[i].name) ==
			&message->tensors[i]);
	check_with_writer(contents, size);
	npuq_message_close(&contents->message);
	return 0;
}
