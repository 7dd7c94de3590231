# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The package as tests, examples and benchmarks use it, in $(O)/python. Users install it with pip.
PYTHON ?= /usr/bin/python3
ask_python = $(shell '$(PYTHON)' -c 'import sysconfig; print(sysconfig.$(1))')
python_include = $(call ask_python,get_path("include"))
python_flags = -isystem '$(python_include)'
python_package_files := $(wildcard $(addprefix tools/python/npuq/,*.py *.pyi py.typed))
extension_sources := $(wildcard tools/python/*.c)
extension_objects := $(extension_sources:%.c=$(O)/obj/%.o) $(json_objects)
extension_libs = $(shell $(PKG_CONFIG) --libs jansson) -lm

$(O)/obj/tools/python/%.o: tools/python/%.c
	@mkdir -p $(@D)
	$(compile) $(public_flags) $(python_flags) -fPIC -fvisibility=hidden -c -o $@ $<

$(O)/python/npuq/_core.so: $(extension_objects) $(library)
	@mkdir -p $(@D)
	$(link) -shared -o $@ $(extension_objects) $(call use_libnpuq,../..) $(extension_libs)

$(O)/python/npuq/%: tools/python/npuq/%
	install -D -m 644 $< $@

$(O)/python/npuq/bin: | all
	@mkdir -p $(@D)
	ln -sfn ../../bin $@

.PHONY: python
python: all $(O)/python/npuq/bin $(O)/python/npuq/_core.so $(python_package_files:tools/%=$(O)/%)
