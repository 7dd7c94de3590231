# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The package as tests, examples and benchmarks use it, in $(O)/python. Users install it with pip.
PYTHON ?= /usr/bin/python3
python_flags = -isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
python_objects := $(patsubst %.c,$(O)/obj/%.o,$(wildcard tools/python/*.c))

$(O)/obj/tools/python/%.o: tools/python/%.c
	@mkdir -p $(@D)
	$(compile) $(public_flags) $(python_flags) -fPIC -fvisibility=hidden -c -o $@ $<

$(O)/python/npuq/_core.so: $(python_objects) $(library)
	@mkdir -p $(@D)
	$(link) -shared -o $@ $(python_objects) $(call use_libnpuq,../..) -lm

$(O)/python/npuq/%.py: tools/python/npuq/%.py
	install -D -m 644 $< $@

.PHONY: python
python: all $(O)/python/npuq/_core.so $(patsubst tools/%,$(O)/%,$(wildcard tools/python/npuq/*.py))
