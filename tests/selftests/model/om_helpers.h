/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Made-up compiled models, packed without the library's schema. They last until the test ends. */
#ifndef NPUQ_SELFTESTS_OM_HELPERS_H
#define NPUQ_SELFTESTS_OM_HELPERS_H

#include <npuq.h>

#define HEADER_SIZE 256

typedef struct npuq_text blob;

#define join(...) join_all((blob[]){ __VA_ARGS__ }, sizeof((blob[]){ __VA_ARGS__ }) / sizeof(blob))
#define message(field, ...) sized(field, join(__VA_ARGS__))
#define string(field, literal) sized(field, NPUQ_TEXT(literal))
#define none ((blob){})

/* An attribute of an operator, a tensor and the model; then the kinds of value. */
#define on_node(key, ...) message(10, string(1, key), message(2, __VA_ARGS__))
#define on_tensor(key, ...) message(5, string(1, key), message(2, __VA_ARGS__))
#define on_model(key, ...) message(11, string(1, key), message(2, __VA_ARGS__))
#define a_text(literal) string(2, literal)
#define a_number(value) number(3, value)
#define a_true number(5, 1)
#define a_list(kind, ...) message(1, number(20, kind), __VA_ARGS__)

blob join_all(const blob *parts, size_t count);
blob number(unsigned int field, int64_t value);
blob sized(unsigned int field, blob value);

/* FLOAT16 ND [4], unless @extra says otherwise. */
blob tensor(unsigned int field, blob extra);

/* What to add to x -> op -> out, whose one task runs op, id 5. */
struct extras {
	blob model, node, input, output, tasks;
};

struct om {
	uint8_t *data;
	size_t size;
};

void put(struct om om, size_t offset, uint64_t value, size_t width);

/* The partitions are weights, graph, tasks. A table cell has 4 bytes or 8. */
struct om wrap(blob graph, blob tasks, size_t cell);
struct om make_om(struct extras extras, size_t cell);

#endif
