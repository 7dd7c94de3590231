# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The examples that manual/compile_test cannot try: those that are run, and one for the kernel.
manual_tests := tests/selftests/manual
extract_examples := mawk -f $(manual_tests)/examples.awk

$(O)/gen/manual/stage.c: Documentation/queues.md $(manual_tests)/examples.awk
	@mkdir -p $(@D)
	$(extract_examples) -v section='A stage that loses nothing' $< >$@

$(O)/gen/manual/abi.c: Documentation/abi.md $(manual_tests)/examples.awk
	@mkdir -p $(@D)
	$(extract_examples) $< >$@

$(O)/gen/manual/%.o: private CPPFLAGS += -include $(manual_tests)/context.h
$(O)/gen/manual/%.o: private warnings += -Wno-shadow
$(O)/selftests/manual/stage_test: $(O)/gen/manual/stage.o
$(O)/selftests/manual/abi_test: $(O)/gen/manual/abi.o

$(O)/module/manual/example.o: Documentation/drivers.md $(manual_tests)/examples.awk \
		tests/vm/manual_context.h kmod/npuq_driver.h | $(deps)/kernel-6.1/vmlinuz
	@mkdir -p $(@D) && echo 'obj-m += example.o' >$(@D)/Kbuild
	$(extract_examples) $< >$(@D)/example.c
	+@$(kernel_environment) $(MAKE) -s -C $(deps)/kernel-6.1/headers M=$(abspath $(@D)) \
		KCFLAGS='-Werror -include $(CURDIR)/tests/vm/manual_context.h' example.o

guest-selftests: $(O)/module/manual/example.o
