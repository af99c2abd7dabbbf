$(BUILD)/tests/blas: $(BUILD)/obj/tests/bench/blas.c.o $(PROTO)
	@$(link)

.PHONY: bench

bench: $(VENV)/requirements.txt ## Measure speed and size; ONLY='exact scale' picks benchmarks
	@conf/setup.sh build bench
	$(VENV)/bin/pip install --quiet --requirement tests/bench/requirements.txt
	@$(SUBMAKE) all $(BUILD)/tests/blas
	$(PYTHON_ENV) PYTHONPATH=$(abspath tests) python -m bench $(ONLY)
