# The Criterion suites. FILTER='suite/*' narrows a run.

SUITES := unit sim e2e
TEST_ENV := MESHFIT_BIN=$(abspath $(BUILD)/bin) OPENBLAS_NUM_THREADS=1 \
    ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1

$(foreach suite,$(SUITES),$(eval $(BUILD)/tests/$(suite): $(call objects,tests/$(suite))))
$(SUITES:%=$(BUILD)/tests/%): $(call objects,tests/support) $(CLIENT) $(DAEMON) $(PROTO)
	@mkdir -p $(@D)
	@$(CC) $(FLAGS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) -lcriterion $(LIBS) -o $@

.PHONY: $(SUITES:%=test-%)
$(SUITES:%=test-%): test-%: $(BUILD)/tests/%
	$(TEST_ENV) $< --jobs $(JOBS) $(if $(FILTER),--filter '$(FILTER)')
test-e2e: $(PROGRAMS)
