# Checks of the dashboard's JavaScript, whose types are in JSDoc comments.

SCRIPTS := $(wildcard daemon/coordinator/assets/*.js)

.PHONY: lint-js
lint-js: ## Lint and type-check the dashboard's scripts
	NODE_PATH=/usr/share/nodejs eslint --format unix --no-eslintrc --config tests/eslint.json $(SCRIPTS)
	tsc --noEmit --allowJs --checkJs --strict --noUnusedLocals --noUnusedParameters \
	    --noImplicitReturns --target es2020 --moduleResolution node \
	    --lib es2020,dom,dom.iterable $(SCRIPTS)
