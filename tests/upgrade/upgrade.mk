.PHONY: test-upgrade

test-upgrade: $(VENV)/requirements.txt ## Open what each release has stored
	@conf/setup.sh build test
	@$(SUBMAKE) all
	$(PYTEST) tests/upgrade
