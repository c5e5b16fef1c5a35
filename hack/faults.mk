# Fault checks that take too long for `make test`. docs/reliability.md describes them.

.PHONY: test-slow-faults soak race

test-slow-faults: tools
	$(BIN)/pytest tests/faults/slow_check.py $(ARGS)

soak: tools
	$(BIN)/python -m benchmarks.soak $(ARGS)

race: tools
	$(BIN)/python -m benchmarks.race $(ARGS)
