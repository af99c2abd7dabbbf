# libmeshfit, and the Python package around it.

# Raise it with any change that breaks a program built against client/lib/meshfit.h.
SONAME := libmeshfit.so.0
LIBRARY := $(BUILD)/lib/libmeshfit.so

# The programs' own objects serve, so nothing is compiled twice. The linker takes from the archives
# only what the public functions need.
$(call objects,proto client): FLAGS += -fPIC -fno-semantic-interposition
$(call objects,proto client): conf/library.mk

$(BUILD)/lib/$(SONAME): $(call objects,client/lib) $(CLIENT) $(PROTO) client/lib/exports.map
	@$(CC) $(FLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--version-script,$(filter %.map,$^) \
	    -Wl,-z,defs,-z,now $(filter-out %.map,$^) $(LIBS) -o $@

$(LIBRARY): $(BUILD)/lib/$(SONAME)
	@ln -sf $(SONAME) $@

.PHONY: library wheel

library: $(LIBRARY) ## Build libmeshfit into build/lib

wheel: $(VENV)/requirements.txt ## Build the Python package into build/wheel
	@$(SUBMAKE) $(LIBRARY) $(PROGRAMS)
	rm -rf build/wheel
	$(VENV)/bin/pip wheel --quiet --no-deps --wheel-dir build/wheel client/python
