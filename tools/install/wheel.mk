# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The Python package with the library and the command inside. pip comes here by npuq_wheel.py.
WHEEL_FILES ?= $(O)/wheel/files
in_wheel = $(WHEEL_FILES)/npuq

missing_needs = $(strip \
	$(foreach program,$(firstword $(CC)) $(PKG_CONFIG) protoc-c, \
		$(shell command -v $(program) >/dev/null || echo $(program))) \
	$(foreach module,$(lib_packages) $(command_packages) $(header_packages), \
		$(shell $(PKG_CONFIG) --exists $(module) 2>/dev/null || echo $(module))) \
	$(shell [ -e '$(python_include)/Python.h' ] || echo Python.h))

.PHONY: wheel-needs wheel-files wheel

wheel-needs:
	@missing='$(missing_needs)'; [ -z "$$missing" ] || { \
		echo "npuq cannot be built without: $$missing"; \
		echo "On Debian or Ubuntu: apt-get install $(build_packages) python3-dev"; \
		exit 1; } >&2

# The extension is compiled anew, since $(O) may have objects for another Python.
wheel-files: all
	rm -rf $(WHEEL_FILES)
	$(install_data) -t $(WHEEL_FILES) tools/python/_npuq_command.py
	$(install_data) -t $(in_wheel) $(python_package_files)
	$(install_data) -t $(in_wheel)/lib $(O)/lib/$(SONAME) $(run_library)
	[ ! -e $(ucx_library) ] || $(install_data) -t $(in_wheel)/lib $(ucx_library)
	install -D -t $(in_wheel)/bin $(O)/bin/npuq
	$(link) $(CPPFLAGS) $(public_flags) $(python_flags) -fPIC -fvisibility=hidden -shared \
		-o $(in_wheel)/_core$(call ask_python,get_config_var("EXT_SUFFIX")) \
		$(extension_sources) $(json_objects) $(call use_libnpuq,.) $(extension_libs)
	strip --strip-debug $(in_wheel)/*.so $(in_wheel)/lib/* $(in_wheel)/bin/npuq

wheel: wheel-files
	tools/install/bundle-libraries $(in_wheel)
	'$(PYTHON)' tools/install/npuq_wheel.py $(WHEEL_FILES) $(O)/wheel
	rm -r $(WHEEL_FILES)
