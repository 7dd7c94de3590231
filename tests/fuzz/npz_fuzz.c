// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "fuzz.h"
#include "tensor/contents.h"
#include "tensor/npz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct npuq_contents *contents;
	struct npuq_file *file;

	if (!getenv("NPUQ_SEEDS"))
		return 0;
	must(npuq_contents_read(sample_message_bytes(), &contents));
	must(npuq_file_create(textf("%s/npz/sample", getenv("NPUQ_SEEDS")), NPUQ_FILE_REPLACE,
			      &file));
	must(npuq_npz_write(&contents->message, file));
	must(npuq_file_commit(file));
	npuq_message_close(&contents->message);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct npuq_bytes file = { data, size };
	struct npuq_arena arena = {};
	struct npuq_npz npz;

	if (npuq_is_npz(file) && !npuq_npz_parse(file, &arena, &npz)) {
		inputs_accepted++;
		fputs(npz.meta ?: "", sink());
		for (size_t i = 0; i < npz.count; i++) {
			fputs(npz.arrays[i].name, sink());
			use_tensor(&npz.arrays[i].npy.tensor);
		}
	}
	npuq_arena_free(&arena);
	return 0;
}
