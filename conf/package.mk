# Installing, and the Debian package.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*MESHFIT_VERSION "\(.*\)"/\1/p' proto/base/version.h)
UNITDIR ?= $(PREFIX)/lib/systemd/system

SHARE = $(DESTDIR)$(PREFIX)/share
UNITS := meshfit-agent@.service meshfit-coordinator.service
INSTALLED = $(addprefix $(DESTDIR)$(PREFIX)/,bin/meshfit bin/meshfitd lib/sysusers.d/meshfit.conf) \
    $(addprefix $(SHARE)/,man/man1/meshfit.1 man/man8/meshfitd.8 doc/meshfit meshfit \
        bash-completion/completions/meshfit bash-completion/completions/meshfitd) \
    $(UNITS:%=$(DESTDIR)$(UNITDIR)/%)

.PHONY: install uninstall deb

install: $(PROGRAMS) ## Install under PREFIX (/usr/local), within DESTDIR
	install -D -t $(DESTDIR)$(PREFIX)/bin $(PROGRAMS)
	$(BUILD)/bin/meshfit help --man > $(BUILD)/meshfit.1
	$(BUILD)/bin/meshfit help --completion > $(BUILD)/meshfit.bash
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
	cd conf && find . -name '*.json' -o -name '*.yml' | \
	    xargs -I {} install -D -m 644 {} $(abspath $(SHARE))/meshfit/{}

uninstall: ## Remove what `make install` put there
	rm -rf $(INSTALLED)

DEB_ROOT := $(BUILD)/deb/debian/meshfit

deb: ## Build build/meshfit_VERSION_ARCHITECTURE.deb
	@conf/setup.sh build deb
	rm -rf $(BUILD)/deb
	@$(SUBMAKE) install DESTDIR=$(DEB_ROOT) PREFIX=/usr UNITDIR=/lib/systemd/system
	strip $(DEB_ROOT)/usr/bin/*
	gzip -9n $(DEB_ROOT)/usr/share/man/*/*
	install -m 644 docs/LICENSE $(DEB_ROOT)/usr/share/doc/meshfit/copyright
	install -d $(DEB_ROOT)/etc/meshfit
	install -D -t $(DEB_ROOT)/DEBIAN conf/package/postinst conf/package/prerm
	touch $(BUILD)/deb/debian/control
	depends=$$(cd $(BUILD)/deb && dpkg-shlibdeps -O debian/meshfit/usr/bin/*) && \
	sed -e 's/@VERSION@/$(VERSION)/' -e "s/@ARCHITECTURE@/$$(dpkg --print-architecture)/" \
	    -e "s/@DEPENDS@/$${depends#*=}/" conf/package/control > $(DEB_ROOT)/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB_ROOT) $(BUILD)
