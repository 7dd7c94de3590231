// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Named tensors and metadata in one mbuf. */
#include <kselftest_harness.h>

#include "queue/message_helpers.h"

GROUP_FIXTURE(message, 8 * MIB)

static struct npuq_message *opened(struct npuq_mbuf *mbuf)
{
	struct npuq_message *message;

	must(npuq_message_open(mbuf, &message));
	return message;
}

static int try_alloc(struct npuq_group *group, struct npuq_message_tensor *tensors,
		     unsigned int count, const char *meta)
{
	struct npuq_mbuf *mbuf = NULL;
	int ret = npuq_message_alloc(group, tensors, count, meta, 0, &mbuf);

	npuq_mbuf_free(mbuf);
	return ret;
}

static struct npuq_message_tensor row(const char *name, int64_t length)
{
	return (struct npuq_message_tensor){ name,
					     { NPUQ_DT_UINT8, NPUQ_FORMAT_ND, { 1, { length } } } };
}

TEST_F(message, passes_through_a_queue_and_a_reference_copy)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *mbuf, *copy;

	ASSERT_EQ(0, npuq_enqueue(queue, sample_message(self->group), 0));
	ASSERT_EQ(0, npuq_dequeue(queue, 0, &mbuf));
	ASSERT_TRUE(is_sample_message(mbuf));
	ASSERT_EQ(0, npuq_mbuf_ref(mbuf, &copy));
	npuq_mbuf_free(mbuf);
	ASSERT_TRUE(is_sample_message(copy));
}

TEST_F(message, tensors_are_found_by_name)
{
	struct npuq_mbuf *mbuf = sample_message(self->group);
	struct npuq_message *message = opened(mbuf);
	struct npuq_tensor_desc desc;

	ASSERT_EQ(&message->tensors[1], npuq_message_find(message, "boxes"));
	ASSERT_EQ(NULL, npuq_message_find(message, "box"));
	ASSERT_STREQ("the message has no tensor named 'box'", npuq_last_error());
	ASSERT_EQ(NULL, npuq_message_find(message, NULL));
	ASSERT_EQ(-ENODATA, npuq_flow_get_tensor(mbuf, &desc));
	npuq_message_close(message);
}

TEST_F(message, flow_info_is_copied_without_the_contents)
{
	struct npuq_mbuf *named = sample_message(self->group), *plain = new_mbuf(self->group, 8);
	struct npuq_message *message;

	ASSERT_EQ(0, npuq_flow_copy(plain, named));
	ASSERT_EQ(0, npuq_flow_copy(named, plain));
	ASSERT_TRUE(is_sample_message(named));
	message = opened(plain);
	ASSERT_EQ(8, message->tensors->size);
	npuq_message_close(message);
}

TEST_F(message, one_tensor_reads_as_a_lone_one_whatever_it_brings)
{
	for (int i = 0; i < 4; i++) {
		struct npuq_message_tensor tensor = row(i & 1 ? "x" : NULL, 10);
		struct npuq_tensor_desc desc;
		struct npuq_mbuf *mbuf;

		ASSERT_EQ(0, npuq_message_alloc(self->group, &tensor, 1, i & 2 ? "{}" : NULL, 0,
						&mbuf));
		ASSERT_EQ(npuq_mbuf_data(mbuf), tensor.data);
		ASSERT_EQ(0, npuq_flow_get_tensor(mbuf, &desc));
		ASSERT_EQ(NPUQ_FORMAT_ND, desc.format);
		ASSERT_EQ(10, desc.shape.dims[0]);
		ASSERT_EQ(!i, npuq_mbuf_length(mbuf) == 10);
	}
}

TEST_F(message, bytes_lone_tensors_and_chains_read_through_the_same_calls)
{
	const struct npuq_tensor_desc pair = { NPUQ_DT_FLOAT, NPUQ_FORMAT_NCHW, { 1, { 2 } } };
	struct npuq_mbuf *bytes = new_mbuf(self->group, 5), *lone = new_mbuf(self->group, 12);
	struct npuq_message *message;
	const char *meta;

	ASSERT_EQ(0, npuq_flow_set_tensor(lone, &pair));
	ASSERT_EQ(0, npuq_mbuf_append(bytes, lone));
	ASSERT_EQ(0, npuq_mbuf_append(bytes, sample_message(self->group)));
	message = opened(bytes);
	ASSERT_EQ(2 + SAMPLE_TENSORS, message->count);
	ASSERT_STREQ("", message->tensors[0].name);
	ASSERT_EQ(NPUQ_DT_UINT8, message->tensors[0].desc.dtype);
	ASSERT_EQ(5, message->tensors[0].desc.shape.dims[0]);
	ASSERT_EQ(npuq_mbuf_data(lone), message->tensors[1].data);
	ASSERT_EQ(8, message->tensors[1].size);
	ASSERT_STREQ("image", message->tensors[2].name);
	ASSERT_FALSE(message->has_meta);
	ASSERT_EQ(0, npuq_message_meta(message, &meta));
	ASSERT_STREQ("{}", meta);
	npuq_message_close(message);
}

TEST_F(message, bad_requests_are_refused_and_take_nothing)
{
	static struct npuq_message_tensor many[NPUQ_MESSAGE_MAX_TENSORS + 1];
	static const char *const names[] = { "", NULL, "a", "a\n", "\xff", "__meta__" };
	static const char *const metas[] = { "", "[1]", "{", "{} x", "{\"a\": NaN}" };
	struct npuq_message_tensor two[] = { row("a", 1), row("b", 1) };

	for (size_t i = 0; i < ARRAY_SIZE(metas); i++)
		ASSERT_EQ(-EINVAL, try_alloc(self->group, two, 2, metas[i]));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		two[1] = row(names[i], 1);
		ASSERT_EQ(-EINVAL, try_alloc(self->group, two, 2, NULL));
		ASSERT_EQ(NULL, two[1].data);
	}
	two[1] = row(textf("%256d", 1), 1);
	ASSERT_EQ(-E2BIG, try_alloc(self->group, two, 2, NULL));
	two[1] = row("b", -1);
	ASSERT_EQ(-EINVAL, try_alloc(self->group, two, 2, NULL));
	ASSERT_STREQ("tensor 'b': dimension 0 is -1, not a known size", npuq_last_error());
	two[1] = row("b", INT64_MAX / 8);
	ASSERT_EQ(-EMSGSIZE, try_alloc(self->group, two, 2, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(many); i++)
		many[i] = row(textf("%zu", i), 1);
	ASSERT_EQ(-E2BIG, try_alloc(self->group, many, ARRAY_SIZE(many), NULL));
	ASSERT_EQ(0, try_alloc(self->group, many, NPUQ_MESSAGE_MAX_TENSORS, NULL));
	ASSERT_TRUE(is_empty(self->group));
}

TEST_F(message, a_description_that_does_not_fit_is_refused)
{
	struct npuq_mbuf *named = sample_message(self->group), *lone = new_mbuf(self->group, 10);
	struct npuq_message_tensor ten = row(NULL, 10);
	struct npuq_message *message;

	for (size_t length = npuq_mbuf_length(named); length--;) {
		ASSERT_EQ(0, npuq_mbuf_set_length(named, length));
		ASSERT_EQ(-EBADMSG, npuq_message_open(named, &message));
	}
	ASSERT_EQ(0, npuq_flow_set_tensor(lone, &ten.desc));
	npuq_mbuf_head(lone)->low_dims[0] = 11;
	ASSERT_EQ(-EBADMSG, npuq_message_open(lone, &message));
	npuq_mbuf_head(lone)->low_dims[0] = 10;
	npuq_mbuf_head(lone)->dtype = 200;
	ASSERT_EQ(-EBADMSG, npuq_message_open(lone, &message));
}

TEST_F(message, metadata_is_parsed_only_when_asked_for_and_from_the_copy)
{
	struct npuq_mbuf *mbuf = sample_message(self->group);
	struct npuq_message *before = opened(mbuf), *after;
	char *text = memmem(npuq_mbuf_data(mbuf), npuq_mbuf_length(mbuf), SAMPLE_META,
			    strlen(SAMPLE_META));
	const char *meta;

	*text = '[';
	after = opened(mbuf);
	ASSERT_EQ(-EBADMSG, npuq_message_meta(after, &meta));
	ASSERT_EQ(0, npuq_message_meta(before, &meta));
	ASSERT_STREQ(SAMPLE_META, meta);
	npuq_message_close(before);
	npuq_message_close(after);
}

static unsigned int draw_tensors(uint64_t *seed, struct npuq_message_tensor *tensors)
{
	unsigned int count = next_random(seed) % 6;

	for (unsigned int i = 0; i < count; i++) {
		struct npuq_tensor_desc *desc = &tensors[i].desc;

		tensors[i] =
			(struct npuq_message_tensor){ textf("é%*u", (int)(next_random(seed) % 40),
							    i) };
		do
			desc->dtype = next_random(seed) % 44;
		while (!npuq_dtype_bits(desc->dtype));
		desc->format = next_random(seed) % 50;
		desc->shape.rank = next_random(seed) % (NPUQ_MAX_RANK + 1);
		for (uint32_t axis = 0; axis < desc->shape.rank; axis++)
			desc->shape.dims[axis] =
				next_random(seed) % 20 ? 1 + next_random(seed) % 3 : 0;
	}
	return count;
}

TEST_F(message, any_message_reads_back_and_any_damage_stays_in_bounds)
{
	uint64_t seed = 1;
	unsigned int refused = 0, accepted = 0;

	for (int round = 0; round < 1000; round++) {
		struct npuq_message_tensor sent[6];
		unsigned int count = draw_tensors(&seed, sent);
		struct npuq_message *message;
		struct npuq_mbuf *mbuf;
		struct npuq_bytes bytes;

		ASSERT_EQ(0, npuq_message_alloc(self->group, sent, count,
						round % 2 ? SAMPLE_META : NULL, 0, &mbuf));
		bytes = (struct npuq_bytes){ npuq_mbuf_data(mbuf), npuq_mbuf_length(mbuf) };
		for (unsigned int i = 0; i < count; i++)
			fill_pattern(sent[i].data, sent[i].size, i);
		message = opened(mbuf);
		ASSERT_EQ(count, message->count);
		ASSERT_EQ(round % 2, message->has_meta);
		ASSERT_TRUE(lies_within(message, bytes));
		for (unsigned int i = 0; i < count; i++) {
			ASSERT_TRUE(is_same_tensor(&sent[i], &message->tensors[i]));
			ASSERT_TRUE(has_pattern(message->tensors[i].data, sent[i].size, i));
		}
		npuq_message_close(message);
		for (int damage = 0; damage < 20; damage++) {
			size_t back = next_random(&seed) % (bytes.size < 300 ? bytes.size : 300);
			uint8_t *byte = (uint8_t *)bytes.data + bytes.size - 1 - back, old = *byte;
			int ret;

			*byte ^= 1 << next_random(&seed) % 8;
			ret = npuq_message_open(mbuf, &message);
			*byte = old;
			refused += ret == -EBADMSG;
			accepted += !ret;
			if (ret)
				continue;
			ASSERT_TRUE(lies_within(message, bytes));
			npuq_message_close(message);
		}
		npuq_mbuf_free(mbuf);
	}
	ASSERT_EQ(20000, refused + accepted);
	ASSERT_GT(refused, 2000);
	ASSERT_GT(accepted, 2000);
}

TEST_HARNESS_MAIN
