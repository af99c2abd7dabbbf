# meshfit. `make help` lists the targets.

# VARIANT picks the flags and the folder: release (build/); sanitize, fuzz, arm64 or armhf
# (build/VARIANT/).
VARIANT ?= release
BUILD := build$(if $(filter-out release,$(VARIANT)),/$(VARIANT))
JOBS ?= $(shell nproc)
VENV ?= build/venv
# For targets that install packages first, and only then build in parallel.
SUBMAKE = +$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

CFLAGS ?= -O2 -g
# WERROR=1 makes warnings fatal, as in CI. It is off for users, whose compiler may know new ones.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wno-format-truncation \
    $(if $(filter 1,$(WERROR)),-Werror)
C_ONLY := -std=c11 -Wstrict-prototypes -Wmissing-prototypes
INCLUDES := -I. -D_GNU_SOURCE

FLAGS_release := -fstack-protector-strong -D_FORTIFY_SOURCE=2
FLAGS_sanitize := -O1 -fsanitize=address,undefined,float-cast-overflow \
    -fno-sanitize-recover=all -fno-omit-frame-pointer
FLAGS_fuzz := $(FLAGS_sanitize) -fsanitize=fuzzer-no-link -Wno-unknown-warning-option
FLAGS := $(CFLAGS) $(FLAGS_$(VARIANT)) -pthread

# LAPACKE is static because loading all of it costs each agent a megabyte of memory.
# So is libstdc++, of which only the printing of numbers is used.
LIBS := -Wl,--as-needed -Wl,-z,relro -luv -lnng -lmicrohttpd -lcurl -lmosquitto -lgnutls -lcjson \
    -l:liblapacke.a -lopenblas -lsleef -lunistring -lxxhash -lyaml -lz -l:libstdc++.a -lm

say = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),:,echo '$(1)')
sources = $(sort $(shell find $(1) -name '*.c' -o -name '*.cc' 2>/dev/null))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(filter-out %/main.c,$(call sources,$(1))))
PROTO := $(BUILD)/lib/proto.a
DAEMON := $(BUILD)/lib/daemon.a
CLIENT := $(BUILD)/lib/client.a
PROGRAMS := $(BUILD)/bin/meshfit $(BUILD)/bin/meshfitd

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help

all: $(PROGRAMS) library ## Build meshfit and meshfitd into build/bin, and libmeshfit

$(BUILD)/obj/%.c.o: %.c
	@mkdir -p $(@D)
	@$(call say,CC $<)
	@$(CC) $(C_ONLY) $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(FLAGS) -MD -MP -c $< -o $@

$(BUILD)/obj/%.cc.o: %.cc
	@mkdir -p $(@D)
	@$(call say,CXX $<)
	@$(CXX) -std=c++17 -fno-exceptions -fno-rtti $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(FLAGS) \
	    -MD -MP -c $< -o $@

# Its loop becomes vector code only if it may compare and fuse freely. Neither costs accuracy.
$(BUILD)/obj/proto/features/network/cosine.c.o: FLAGS += -fno-trapping-math -ffp-contract=fast
$(BUILD)/obj/proto/fit/exact/products.c.o: FLAGS += -ffp-contract=fast

# Files that EMBED_FILE compiles in. The compiler's own dependency lists do not see them.
$(patsubst %,$(BUILD)/obj/%.o,$(shell grep -rl --include='*.c' EMBED_FILE proto daemon client)): \
    $(shell find daemon client -path '*/assets/*' -type f)

$(PROTO): $(call objects,proto)
$(DAEMON): $(call objects,daemon)
$(CLIENT): $(call objects,client)
$(BUILD)/lib/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcsT $@ $^

link = mkdir -p $(@D) && $(CC) $(FLAGS) $(LDFLAGS) $^ $(1) $(LIBS) -o $@

$(BUILD)/bin/meshfitd: $(BUILD)/obj/daemon/main.c.o $(DAEMON) $(PROTO)
	@$(link)

$(BUILD)/bin/meshfit: $(BUILD)/obj/client/main.c.o $(CLIENT) $(PROTO)
	@$(link)

include $(wildcard conf/*.mk tests/*.mk tests/*/*.mk)

clean: ## Remove everything built
	rm -rf build

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 18

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
