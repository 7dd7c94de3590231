# SPDX-License-Identifier: GPL-2.0-only OR MIT

# A stand-in for AscendCL, as four releases. "slot" has one callback and tells no error code. The
# others take callbacks by name, and 9.2 by pointer too. In 9.1 and 9.2, libascendcl.so is only a front.
fake_acl = $(O)/selftests/acl-$(1)/libascendcl.so
whole_fake_acls := $(foreach release,slot whole,$(call fake_acl,$(release)))
split_fake_acls := $(foreach release,9.1 9.2,$(call fake_acl,$(release)))
fake_acl_flags := $(public_flags) -Wno-missing-prototypes
fake_acl_headers := $(wildcard tests/acl/*.h)

link_fake_acl = mkdir -p $(@D) && $(link) $(warnings) $(fake_acl_flags) -O0 -fPIC -shared \
	$(if $(filter slot,$*),-DONE_SLOT) $(if $(filter 9.2,$*),-DSEVERAL_CALLBACKS) \
	-Wl,--no-as-needed,-Bsymbolic-functions,-soname,$(@F),-rpath,$(abspath $(@D)) \
	-o $@ $(filter-out %.h,$^)

$(O)/selftests/acl-%/libruntime.so: tests/acl/runtime.c $(fake_acl_headers)
	$(link_fake_acl)

$(O)/selftests/acl-%/libacl_rt.so: tests/acl/acl_rt.c $(O)/selftests/acl-%/libruntime.so
	$(link_fake_acl)

$(O)/selftests/acl-%/libacl_mdl.so: tests/acl/acl_mdl.c tests/acl/models.c \
	$(O)/selftests/acl-%/libruntime.so
	$(link_fake_acl)

$(whole_fake_acls): $(call fake_acl,%): tests/acl/acl_rt.c tests/acl/acl_mdl.c tests/acl/models.c \
	$(O)/selftests/acl-%/libruntime.so
	$(link_fake_acl)

$(split_fake_acls): $(call fake_acl,%): $(O)/selftests/acl-%/libacl_rt.so \
	$(O)/selftests/acl-%/libacl_mdl.so
	$(link_fake_acl)

$(O)/obj/tests/acl/%.o: tests/acl/%.c
	@mkdir -p $(@D)
	$(compile) $(fake_acl_flags) -c -o $@ $<

$(O)/selftests/acl/hook_test: $(call fake_acl,9.1)
$(O)/selftests/acl/hook_test: private libs += -Wl,--no-as-needed $(call fake_acl,9.1) \
	$(O)/selftests/acl-9.1/libruntime.so -Wl,-rpath,$(abspath $(O)/selftests/acl-9.1)
$(O)/selftests/acl/release_test: | $(whole_fake_acls) $(split_fake_acls)

# These have no run path: a test chooses the release.
fake_programs := $(addprefix $(O)/selftests/acl/,application application.so interpreter)

$(filter-out %interpreter,$(fake_programs)): tests/acl/application.c $(call fake_acl,whole)
	@mkdir -p $(@D)
	$(link) $(warnings) $(fake_acl_flags) -O0 -fPIC $(if $(suffix $(@F)),-shared) -o $@ $^ \
		$(O)/selftests/acl-whole/libruntime.so

$(O)/selftests/acl/interpreter: $(O)/obj/tests/acl/interpreter.o
	@mkdir -p $(@D)
	$(link) -o $@ $< -ldl

$(O)/selftests/acl/run_test: | $(fake_programs) $(whole_fake_acls) $(split_fake_acls)
