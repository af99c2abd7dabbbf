# Installing, and the Debian package.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*MESHFIT_VERSION "\(.*\)"/\1/p' proto/base/version.h)
LIBDIR ?= $(PREFIX)/lib
UNITDIR ?= $(PREFIX)/lib/systemd/system

SHARE = $(DESTDIR)$(PREFIX)/share
UNITS := meshfit-agent@.service meshfit-coordinator.service
INSTALLED = $(addprefix $(DESTDIR)$(PREFIX)/,bin/meshfit bin/meshfitd lib/sysusers.d/meshfit.conf) \
    $(addprefix $(SHARE)/,man/man1/meshfit.1 man/man8/meshfitd.8 doc/meshfit meshfit \
        bash-completion/completions/meshfit bash-completion/completions/meshfitd) \
    $(addprefix $(DESTDIR)$(LIBDIR)/,$(SONAME) libmeshfit.so pkgconfig/meshfit.pc) \
    $(DESTDIR)$(PREFIX)/include/meshfit.h $(UNITS:%=$(DESTDIR)$(UNITDIR)/%)

.PHONY: install uninstall deb

install: $(PROGRAMS) $(LIBRARY) ## Install under PREFIX (/usr/local), within DESTDIR
	install -D -t $(DESTDIR)$(PREFIX)/bin $(PROGRAMS)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libmeshfit.so
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include client/lib/meshfit.h
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' \
	    conf/package/meshfit.pc > $(BUILD)/meshfit.pc
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/pkgconfig $(BUILD)/meshfit.pc
	$(EMULATOR) $(BUILD)/bin/meshfit help --man > $(BUILD)/meshfit.1
	$(EMULATOR) $(BUILD)/bin/meshfit help --completion > $(BUILD)/meshfit.bash
	for unit in $(UNITS); do \
	    sed -e 's|@BINDIR@|$(PREFIX)/bin|' -e '/@SERVICE@/{r conf/package/service.conf' -e 'd}' \
	        conf/package/$$unit > $(BUILD)/$$unit; \
	done
	install -D -m 644 -t $(DESTDIR)$(UNITDIR) $(UNITS:%=$(BUILD)/%)
	install -D -m 644 conf/package/sysusers.conf $(DESTDIR)$(PREFIX)/lib/sysusers.d/meshfit.conf
	install -D -m 644 -t $(SHARE)/man/man1 $(BUILD)/meshfit.1
	install -D -m 644 -t $(SHARE)/man/man8 conf/package/meshfitd.8
	install -D -m 644 $(BUILD)/meshfit.bash $(SHARE)/bash-completion/completions/meshfit
	install -D -m 644 conf/package/meshfitd.bash $(SHARE)/bash-completion/completions/meshfitd
	install -D -m 644 -t $(SHARE)/doc/meshfit README.md
	install -D -m 644 -t $(SHARE)/doc/meshfit/docs docs/LICENSE $(wildcard docs/*.md)
	install -D -m 644 -t $(SHARE)/doc/meshfit/docs/figures $(wildcard docs/figures/*)
	cd conf && find . -name '*.json' -o -name '*.yml' -o -name mosquitto.conf | \
	    xargs -I {} install -D -m 644 {} $(abspath $(SHARE))/meshfit/{}

uninstall: ## Remove what `make install` put there
	rm -rf $(INSTALLED)

DEB_ROOT := $(BUILD)/deb/debian/meshfit
DEB_DOC := $(DEB_ROOT)/usr/share/doc/meshfit
DEB_LIBDIR = /usr/lib/$(shell $(CC) -print-multiarch)
DEB_ARCHITECTURE = $(if $(SYSROOT),$(VARIANT),$(shell dpkg --print-architecture))
# Whoever hands the package on puts their own name here.
MAINTAINER ?= The meshfit authors <maintainers@meshfit.invalid>
FILL_IN = sed -e 's/@VERSION@/$(VERSION)/' -e 's/@ARCHITECTURE@/$(DEB_ARCHITECTURE)/' \
    -e 's/@MAINTAINER@/$(MAINTAINER)/' -e "s/@DATE@/$$(date -R)/"
SHLIBDEPS = DEB_HOST_ARCH=$(DEB_ARCHITECTURE) dpkg-shlibdeps -O \
    $(if $(SYSROOT),-L$(SYSROOT)/shlibs $(addprefix -l,$(wildcard $(SYSROOT)/lib $(SYSROOT)/lib/*-linux-* $(SYSROOT)/usr/lib/*-linux-*)))

deb: ## Build build/meshfit_VERSION_ARCHITECTURE.deb; VARIANT=arm64 or armhf cross-builds it
	@conf/setup.sh build deb
	rm -rf $(BUILD)/deb
	@$(SUBMAKE) install DESTDIR=$(DEB_ROOT) PREFIX=/usr LIBDIR=$(DEB_LIBDIR) \
	    UNITDIR=/lib/systemd/system
	$(TOOL_PREFIX)strip --remove-section=.comment $(DEB_ROOT)/usr/bin/* $(DEB_ROOT)$(DEB_LIBDIR)/$(SONAME)
	gzip -9n $(DEB_ROOT)/usr/share/man/*/*
	mv $(DEB_DOC)/docs/LICENSE $(DEB_DOC)/copyright
	ln -s ../copyright $(DEB_DOC)/docs/LICENSE
	$(FILL_IN) conf/package/changelog | gzip -9n > $(DEB_DOC)/changelog.gz
	install -d $(DEB_ROOT)/etc/meshfit
	install -D -t $(DEB_ROOT)/DEBIAN conf/package/postinst conf/package/prerm
	install -m 644 -t $(DEB_ROOT)/DEBIAN conf/package/triggers
	echo '$(subst .so., ,$(SONAME)) meshfit (>= $(VERSION))' > $(DEB_ROOT)/DEBIAN/shlibs
	cd $(DEB_ROOT) && find lib usr -type f -exec md5sum {} + > DEBIAN/md5sums
	touch $(BUILD)/deb/debian/control
	depends=$$(cd $(BUILD)/deb && $(SHLIBDEPS) debian/meshfit/usr/bin/*) && \
	$(FILL_IN) -e "s/@DEPENDS@/$${depends#*=}/" -e "s/@SIZE@/$$(du -sk $(DEB_ROOT) | cut -f1)/" \
	    conf/package/control > $(DEB_ROOT)/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB_ROOT) build
