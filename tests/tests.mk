# The Criterion suites. FILTER='suite/*' narrows a run.

SUITES := unit sim e2e
TESTED_BIN ?= $(BUILD)/bin
TEST_ENV := MESHFIT_BIN=$(abspath $(TESTED_BIN)) OPENBLAS_NUM_THREADS=1 \
    ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1

# All tests of one program have the same timeout: given several, Criterion 2.4 leaks memory.
# End-to-end tests mostly wait for their daemons.
TEST_JOBS = $(if $(filter e2e,$*),$$((2 * $(JOBS))),$(JOBS))

$(foreach suite,$(SUITES),$(eval $(BUILD)/tests/$(suite): $(call objects,tests/$(suite))))
$(SUITES:%=$(BUILD)/tests/%): $(call objects,tests/support) $(CLIENT) $(DAEMON) $(PROTO)
	@mkdir -p $(@D)
	@$(CC) $(FLAGS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) -lcriterion $(LIBS) -o $@

.PHONY: test test-sanitize $(SUITES:%=test-%)

test: ## Install what is missing, then run the unit, simulator and end-to-end tests
	@conf/setup.sh build test
	@$(SUBMAKE) $(PROGRAMS) $(SUITES:%=$(BUILD)/tests/%)
	@$(SUBMAKE) -j1 $(SUITES:%=test-%)

test-sanitize: ## The same under ASan and UBSan
	@$(SUBMAKE) VARIANT=sanitize test

# Criterion succeeds when a filter matches nothing, so the report is checked for a pass. Nor does a
# leak fail a test, since it is found after that has ended. Criterion's own do not count.
$(SUITES:%=test-%): test-%: $(BUILD)/tests/%
	$(TEST_ENV) $< --jobs $(TEST_JOBS) --tap=$<.tap $(if $(FILTER),--filter '$(FILTER)') \
	    2>$<.log; status=$$?; cat $<.log >&2; [ $$status = 0 ] && \
	    ! grep '^ *#1 ' $<.log | grep -qv libcriterion
	@grep '^ok' $<.tap | grep -qv SKIP || { echo 'no test ran' >&2; exit 1; }
test-e2e: $(PROGRAMS)
