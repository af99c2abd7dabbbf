.PHONY: demo

DEMO := $(BUILD)/demo

demo: ## Install what is missing, then train a fleet on simulated sensors and print how it did
	@conf/setup.sh build
	@$(SUBMAKE) all
	@rm -rf $(DEMO)
	$(BUILD)/bin/meshfit simulate --objects 5 --rows 2000 -o $(DEMO)
	$(BUILD)/bin/meshfit run $(DEMO)/object-*.csv --target y \
	    -o $(DEMO)/model.json --report $(DEMO)/report.html
