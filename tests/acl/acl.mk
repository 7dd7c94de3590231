# SPDX-License-Identifier: GPL-2.0-only OR MIT

# Two releases of a stand-in for AscendCL. One test is linked with the new; the other loads either.
fake_acl = $(O)/selftests/acl-$(1)/libascendcl.so

$(O)/selftests/acl-%/libascendcl.so: tests/acl/ascendcl.c tests/acl/ascendcl.h
	@mkdir -p $(@D)
	$(link) $(warnings) $(fake_acl_flags) $(if $(filter old,$*),-DOLD_RELEASE) -fPIC -shared \
		-Wl,-soname,$(@F) -o $@ $<

fake_acl_flags := $(public_flags) -Wno-missing-prototypes

$(O)/obj/tests/acl/%.o: tests/acl/%.c
	@mkdir -p $(@D)
	$(compile) $(fake_acl_flags) -c -o $@ $<

$(O)/selftests/acl/hook_test: $(call fake_acl,new)
$(O)/selftests/acl/hook_test: private libs += $(call fake_acl,new) \
	-Wl,-rpath,$(abspath $(dir $(call fake_acl,new)))
$(O)/selftests/acl/release_test: | $(call fake_acl,new) $(call fake_acl,old)
