# SPDX-License-Identifier: GPL-2.0-only OR MIT

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
# Where the installed command looks first for the UCX transport and libnpuq-run. Empty leaves that to the system.
RUNPATH ?= $$ORIGIN/$(call way_between,$(BINDIR),$(LIBDIR))

way_between = $(shell realpath -ms --relative-to='$(1)' '$(2)')

# These are for recipes, and are quoted for the shell.
to_bin = '$(DESTDIR)$(BINDIR)'
to_lib = '$(DESTDIR)$(LIBDIR)'
to_include = '$(DESTDIR)$(INCLUDEDIR)'
to_data = '$(DESTDIR)$(DATADIR)'
to_system = '$(DESTDIR)$(PREFIX)/lib'
to_dkms = '$(DESTDIR)/usr/src/npuq-$(VERSION)'

real_name := $(SONAME).$(VERSION)
units := $(notdir $(basename $(wildcard tools/install/*.service.in)))
install_data := install -D -m 644

# Installs template $(1) as $(2).
install_filled = sed -e '1{/SPDX/d}' -e 's|@VERSION@|$(VERSION)|; s|@PREFIX@|$(PREFIX)|' \
	-e 's|@SONAME@|$(SONAME)|; s|@LIB_TO_INCLUDE@|$(call way_between,$(LIBDIR),$(INCLUDEDIR))|' \
	-e 's|@BINDIR@|$(BINDIR)|; s|@LIBDIR@|$(LIBDIR:$(PREFIX)/%=$${prefix}/%)|' \
	-e 's|@INCLUDEDIR@|$(INCLUDEDIR:$(PREFIX)/%=$${prefix}/%)|' $(1) | $(install_data) /dev/stdin $(2)
refresh_loader = $(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || /sbin/ldconfig)

.PHONY: build-deps install install-library install-command install-manual install-system
.PHONY: install-dkms uninstall uninstall-dkms deb

# packages.mk has done the work.
build-deps:
	@:

# After "make", these write nothing under $(O), so root leaves no files there.
install: install-library install-command install-manual install-system
	$(refresh_loader)

install-library: all
	$(install_data) $(O)/lib/$(SONAME) $(to_lib)/$(real_name)
	ln -sf $(real_name) $(to_lib)/$(SONAME)
	ln -sf $(SONAME) $(to_lib)/libnpuq.so
	$(install_data) -t $(to_lib) $(run_library)
	[ ! -e $(ucx_library) ] || $(install_data) -t $(to_lib) $(ucx_library)
	$(install_data) -t $(to_include) runtime/include/npuq.h
	$(install_data) -t $(to_include)/npuq runtime/include/npuq/*.h
	$(install_data) -t $(to_include)/npuq/uapi uapi/*.h
	$(call install_filled,tools/install/npuq.pc.in,$(to_lib)/pkgconfig/npuq.pc)
	for file in npuq-config.cmake npuq-config-version.cmake; do \
		$(call install_filled,tools/install/$$file.in,$(to_lib)/cmake/npuq/$$file) || exit; \
	done

# Linked anew, because the one in $(O) looks for the UCX transport in the build.
install-command: all
	install -d $(to_bin)
	$(link) -o $(to_bin)/npuq $(command_objects) $(lib_objects) $(command_libs) \
		$(if $(RUNPATH),-Xlinker -rpath='$(RUNPATH)')
	chmod 755 $(to_bin)/npuq
	$(install_data) tools/install/completion.bash $(to_data)/bash-completion/completions/npuq

install-manual: all
	tools/install/write-man-pages $(O)/bin $(to_data)/man/man1
	$(install_data) -t $(to_data)/man/man3 Documentation/man/libnpuq.3
	$(install_data) -t $(to_data)/doc/npuq $(wildcard README.md Documentation/*.md Documentation/*.svg)
	$(install_data) -t $(to_data)/doc/npuq/examples tools/examples/hello.c

install-system:
	$(install_data) -t $(to_system)/udev/rules.d tools/install/60-npuq.rules
	$(install_data) tools/install/sysusers.conf $(to_system)/sysusers.d/npuq.conf
	for unit in $(units); do \
		$(call install_filled,tools/install/$$unit.in,$(to_system)/systemd/system/$$unit) || exit; \
	done

# DKMS looks in /usr/src, whatever the prefix.
install-dkms:
	$(install_data) -t $(to_dkms) Kbuild dkms.conf
	$(install_data) -t $(to_dkms)/kmod kmod/*.[ch]
	$(install_data) -t $(to_dkms)/uapi uapi/*.h
	$(install_data) -t $(to_dkms)/runtime/core runtime/core/*.[ch]
	echo npuq | $(install_data) /dev/stdin $(to_system)/modules-load.d/npuq.conf

uninstall:
	rm -f $(to_bin)/npuq $(to_include)/npuq.h $(to_data)/bash-completion/completions/npuq \
		$(addprefix $(to_lib)/,$(real_name) $(SONAME) libnpuq.so $(notdir $(ucx_library) $(run_library))) \
		$(to_lib)/pkgconfig/npuq.pc \
		$(addprefix $(to_data)/man/,man1/npuq.1 man1/npuq-*.1 man3/libnpuq.3) \
		$(addprefix $(to_system)/,udev/rules.d/60-npuq.rules sysusers.d/npuq.conf) \
		$(addprefix $(to_system)/systemd/system/,$(units))
	rm -rf $(to_include)/npuq $(to_lib)/cmake/npuq $(to_data)/doc/npuq
	$(refresh_loader)

uninstall-dkms:
	rm -rf $(to_dkms) $(to_system)/modules-load.d/npuq.conf

# dpkg-buildpackage writes in the tree and beside it, so it is given a copy.
deb_source := $(O)/deb/npuq-$(VERSION)

deb:
	rm -rf $(O)/deb && mkdir -p $(deb_source)
	cp -a $(filter-out build $(firstword $(subst /, ,$(O))),$(wildcard *)) $(deb_source)
	cd $(deb_source) && env -i PATH="$$PATH" DEB_BUILD_OPTIONS="$$DEB_BUILD_OPTIONS" \
		dpkg-buildpackage --build=binary --no-sign
	rm -rf $(deb_source)
	@ls $(O)/deb/*.deb
