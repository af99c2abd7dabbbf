.PHONY: bench

bench: unpacked-wheel ## Measure speed and size; DATA as for acceptance, and ONLY='table growth' to pick
	@conf/setup.sh build test bench
	$(VENV)/bin/pip install --quiet --requirement tests/bench/requirements.txt
	MESHFIT_DATA='$(abspath $(DATA))' $(PYTHON_ENV) OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 \
	    PYTHONPATH=$(abspath tests):$(abspath build/python) python -m bench $(ONLY)
