# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The tensor layer's aarch64 kernels, under emulation. It needs no library but the C library.
aarch64_sources := tests/selftests/files/tensor_test.c tests/selftests/helpers.c \
	$(addprefix runtime/common/,error.c file.c parallel.c text.c) $(wildcard runtime/tensor/*.c)

$(O)/aarch64/tensor_test: $(aarch64_sources) $(wildcard runtime/tensor/*.h) | $(deps)/linux
	@mkdir -p $(@D)
	aarch64-linux-gnu-gcc $(warnings) -O2 $(selftest_flags) -static -o $@ $(aarch64_sources) -lm

.PHONY: check-aarch64
check-aarch64: $(O)/aarch64/tensor_test
	qemu-aarch64 $<
