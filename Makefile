VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
FUZZTIME ?= 5m
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
# One package more than there are cores, because some mostly wait for a timeout or a lease.
JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
GOLANGCI_VERSION := v2.15.0
GOLANGCI := bin/golangci-lint-$(GOLANGCI_VERSION)
RUFF_VERSION := 0.16.9
MYPY_VERSION := 2.3.0
PYTHON_LINTERS := bin/ruff-$(RUFF_VERSION)-mypy-$(MYPY_VERSION)

.PHONY: build test test-short lint lint-python soak fuzz bench dist cluster

build:
	go build -ldflags "-X main.version=$(VERSION)" -o ethpush ./cmd/ethpush

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

# Vetting is left to lint.
test: node_modules/.package-lock.json
	@[ -n "$(RACE)" ] || echo "No C compiler found: testing without the race detector."
	@[ -n "$$CHROMIUM$$(command -v chromium chromium-browser google-chrome)" ] || \
		echo "No Chromium found: the browser tests will be skipped. Install it, or set CHROMIUM to its path."
	go test $(RACE) -vet=off -p $(JOBS) -timeout 45m ./...

test-short: node_modules/.package-lock.json
	go test -short -vet=off -p $(JOBS) ./...

$(GOLANGCI):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@

# From conda-forge where there is micromamba, and otherwise from PyPI.
$(PYTHON_LINTERS)/bin/mypy:
	if command -v micromamba >/dev/null; then \
		micromamba create -q -y -p $(CURDIR)/$(PYTHON_LINTERS) -c conda-forge ruff=$(RUFF_VERSION) mypy=$(MYPY_VERSION); \
	else \
		python3 -m venv $(PYTHON_LINTERS) && $(PYTHON_LINTERS)/bin/pip install -q ruff==$(RUFF_VERSION) mypy==$(MYPY_VERSION); \
	fi

lint-python: $(PYTHON_LINTERS)/bin/mypy
	$(PYTHON_LINTERS)/bin/ruff check --no-cache examples
	$(PYTHON_LINTERS)/bin/ruff format --no-cache --diff examples
	$(PYTHON_LINTERS)/bin/mypy --strict --cache-dir bin/mypy-cache examples

lint: node_modules/.package-lock.json $(GOLANGCI) lint-python
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)); [ -z "$$unformatted" ] || { echo "gofmt would change: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet ./...
	$(GOLANGCI) run --timeout 30m ./...
	npm run lint
	npm run typecheck

soak:
	go test ./internal/e2e -run TestSoak -v -count=1 -timeout 60m -kills 200 -reorgs 1000
	go test ./internal/store/cluster -run TestSoak -v -count=1 -timeout 60m -faults 84
	go test ./internal/e2e/clients -run TestSoak -v -count=1 -timeout 60m -rounds 120

fuzz:
	@set -e; git grep -E '^func Fuzz' -- '*_test.go' | sed -E 's|/[^/]*:func ([A-Za-z0-9_]+).*| \1|' | while read -r dir target; do \
		echo "$$dir $$target"; go test ./$$dir -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x; \
	done

bench:
	go run ./bench -chart docs/performance.svg
	go test -run '^$$' -bench . -benchmem -p 1 ./internal/...

dist:
	scripts/dist $(VERSION) $(DIST) $(PLATFORMS)

cluster: build
	go run ./internal/store/cluster/local ./ethpush
