GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
OLDEST_GO = go$(shell go list -m -f '{{.GoVersion}}')
NEWEST_GO := go1.27.5

.PHONY: test plain race-short interop test-race test-oldest test-newest test-failover floor test-386 test-windows \
	test-arm64 lint cross api-check soak fuzz bench bench-wire plots plot-wire dist

test:
	scripts/with-redis $(MAKE) --no-print-directory -j 3 plain race-short interop

# The three parts of test, which run at the same time.
plain race-short:
	scripts/test $@

interop:
	scripts/test plain-interop
	scripts/test race-short-interop

test-race:
	scripts/with-redis scripts/test race

test-oldest:
	GOTOOLCHAIN=$(OLDEST_GO) scripts/with-redis scripts/test plain
	GOTOOLCHAIN=$(OLDEST_GO) scripts/test plain-interop

test-newest:
	GOTOOLCHAIN=$(NEWEST_GO) scripts/with-redis scripts/with-newest scripts/test plain
	GOTOOLCHAIN=$(NEWEST_GO) scripts/test plain-interop

test-failover:
	scripts/with-redis go test -count=1 -v -run Failover ./cluster -failover
	scripts/with-redis scripts/with-newest go test -count=1 -v -run Failover ./cluster -failover

floor:
	scripts/drop-in

test-386:
	GOARCH=386 scripts/with-redis scripts/test library

# To run a part: make test-windows ARGS='-v ./local'
test-windows:
	scripts/with-wine scripts/test emulated $(or $(ARGS),./...)

test-arm64:
	scripts/with-redis scripts/with-qemu scripts/test emulated $(or $(ARGS),./...)

lint:
	$(GOLANGCI_LINT) run ./...
	cd bench && $(GOLANGCI_LINT) run ./...
	cd interop && $(GOLANGCI_LINT) run ./...

# vet compiles the tests too. Nothing of this is run, so it is not optimised.
cross: export GOFLAGS += '-gcflags=all=-N -l -dwarf=false'
cross:
	GOOS=windows go build ./... && GOOS=windows go vet ./...
	GOOS=darwin go build ./... && GOOS=darwin go vet ./...

api-check:
	scripts/api-check "$(BASE)"

soak:
	go test -race -count=1 -v -timeout 15m ./internal/test/soak -soak 4m

fuzz:
	scripts/fuzz 1m

# To run a part: make bench ARGS='calls sftp'
bench:
	scripts/with-redis go -C bench run . $(ARGS)

# This and plot-wire need Linux and root. To run a part: make bench-wire ARGS='-only shaped upload stall'
bench-wire:
	go -C bench run ./wire $(ARGS)

plots:
	go run ./examples/backpressure | go -C bench run ./plot backpressure ../docs/backpressure.png
	go -C bench run . collapse | go -C bench run ./plot collapse ../docs/collapse.png
	go -C bench run . shape | go -C bench run ./plot shape ../docs/shape.png

plot-wire:
	data=$$(go -C bench run ./wire -plot) && echo "$$data" | go -C bench run ./plot wire ../docs/wire.png
	data=$$(go -C bench run ./wire -plot nice) && echo "$$data" | go -C bench run ./plot nice ../docs/nice.png

dist:
	scripts/with-newest scripts/dist
