# libFuzzer targets, under ASan and UBSan: `make fuzz-NAME SECONDS=600`, or `make fuzz` for all.

SECONDS ?= 10
FUZZ_LIMIT = -max_total_time=$(SECONDS)
FUZZ_CC ?= clang
FUZZ_CXX ?= clang++
FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.c.o $(CLIENT) $(DAEMON) $(PROTO)
	@$(call link,-fsanitize=fuzzer)

.PHONY: fuzz fuzzers test-fuzzers $(FUZZERS:%=fuzz-%)
fuzz: $(FUZZERS:%=fuzz-%) ## Run every fuzzer for SECONDS

test-fuzzers: ## Run every fuzzer briefly, from a fixed seed
	@conf/setup.sh build lint
	@$(SUBMAKE) fuzz FUZZ_LIMIT='-seed=1 -runs=200'

fuzzers:
	@$(MAKE) VARIANT=fuzz CC='$(FUZZ_CC)' CXX='$(FUZZ_CXX)' \
	    $(addprefix build/fuzz/fuzzers/,$(or $(patsubst fuzz-%,%,$(filter fuzz-%,$(MAKECMDGOALS))),$(FUZZERS)))

$(FUZZERS:%=fuzz-%): fuzz-%: fuzzers
	@mkdir -p build/fuzz/corpus/$*
	OPENBLAS_NUM_THREADS=1 build/fuzz/fuzzers/$* $(FUZZ_LIMIT) -timeout=25 \
	    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=build/fuzz/$*- \
	    build/fuzz/corpus/$* $(wildcard tests/fuzz/seeds/$*)
