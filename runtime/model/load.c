// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Debug info from whichever kind of file a user has. */
#include <string.h>
#include <sys/param.h>

#include "common/text.h"
#include "model/damage.h"
#include "model/dbg.h"
#include "model/decode.h"
#include "model/json_form.h"
#include "model/om.h"

#define SNIFF_SIZE 4096

/* Ciphertext may start with a brace too, but soon has a NUL. */
static bool is_text(struct npuq_bytes file)
{
	return !memchr(file.data, 0, MIN(file.size, SNIFF_SIZE));
}

static int refuse_foreign(struct npuq_bytes file)
{
	if (!file.size)
		return damaged(0, "the file is empty");
	if (file.size < sizeof(struct dbg_header))
		return damaged(file.size, "the file ends inside its header");
	if (bytes_start_with(file, "PK\3\4"))
		return damaged(0, "a ZIP archive, such as an .om2, and not an .om");
	if (bytes_start_with(file, "\xff\xfe") || bytes_start_with(file, "\xfe\xff"))
		return damaged(0, "UTF-16 text; save JSON as UTF-8");
	if (is_text(file))
		return damaged(0, "not an .om or .dbg file, and JSON must start with '{'");
	return damaged(0, "wrong magic number: not an .om, .dbg or JSON file, or an encrypted one");
}

int npuq_dbg_load(const char *path, struct npuq_dbg **out)
{
	struct npuq_bytes file;
	int ret;

	ret = npuq_file_map(path, &file);
	if (ret)
		return ret;
	if (bytes_start_with(file, OM_MAGIC)) {
		ret = npuq_om_generate(file, out);
	} else if (is_text(file) && npuq_dbg_starts_like_json(file)) {
		ret = npuq_dbg_read_json(file, out);
	} else if (npuq_dbg_has_magic(file)) {
		ret = npuq_dbg_adopt_mapping(file, out);
		file = (struct npuq_bytes){};
	} else {
		ret = refuse_foreign(file);
	}
	npuq_file_unmap(&file);
	return ret ? npuq_fail_in(ret, path) : 0;
}
