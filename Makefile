GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
OLDEST_GO = go$(shell go list -m -f '{{.GoVersion}}')
NEWEST_GO := go1.27.5
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

# Many tests mostly wait for real sockets and processes, so more of them run at once than there are cores.
OVERLAP := -p 6 -parallel 8

.PHONY: test test-plain test-race-short test-interop test-race test-oldest test-newest test-failover floor test-386 test-windows \
	test-arm64 lint cross api-check soak fuzz bench bench-wire plots plot-wire dist

# go test links without debug information, which is quicker if the compiler wrote none. The flag is in the environment
# so that it also reaches the build of the command, which its tests start.
NO_DWARF := GOFLAGS="-gcflags=all=-dwarf=false $$(go env GOFLAGS)"
# Without cgo, as in make dist, programs link and start sooner.
PLAIN := $(NO_DWARF) CGO_ENABLED=0
# Go has a second build of the race detector for processors with AVX2, which links and runs faster.
RACE := $(NO_DWARF) $(shell grep -qsw avx2 /proc/cpuinfo && echo GOAMD64=v3)

test:
	scripts/with-redis $(MAKE) --no-print-directory -j 3 test-plain test-race-short test-interop

# Simulations switch between goroutines all the time, which costs least on one thread.
test-plain:
	$(PLAIN) go test -cpu 1 $(OVERLAP) ./...

# Linking costs more than most tests, so this leaves out the packages whose tests start no goroutine of ours, the
# examples, and cmd/throttle itself, whose tests drive a binary that is built without the detector.
NOT_CONCURRENT := /internal/(amount|callsize|errno|ledger|shape|stream|units|zone|test/soak)$$|/examples/|/cmd/throttle$$
# By default the detector sleeps for a second at exit, and maps new pages in place of clearing a large buffer's state.
test-race-short test-interop: export GORACE := atexit_sleep_ms=0 clear_shadow_mmap_threshold=100000000
test-race-short:
	$(RACE) go test -race -short -cpu 1 $(OVERLAP) $$(go list ./... | grep -Ev '$(NOT_CONCURRENT)')

test-interop:
	$(PLAIN) go -C interop test -cpu 1 $(OVERLAP) .
	$(RACE) go -C interop test -race -short -cpu 1 $(OVERLAP) .

# Only this runs interop/multiplexed, which links gRPC and quic-go and waits for keep-alive pings, and
# interop/settings, which links viper and koanf.
test-race:
	$(RACE) scripts/with-redis go test -race $(OVERLAP) ./...
	$(RACE) go -C interop test -race $(OVERLAP) ./...

test-oldest:
	GOTOOLCHAIN=$(OLDEST_GO) scripts/with-redis $(MAKE) --no-print-directory test-plain
	GOTOOLCHAIN=$(OLDEST_GO) $(PLAIN) go -C interop test -cpu 1 $(OVERLAP) .

test-newest:
	GOTOOLCHAIN=$(NEWEST_GO) scripts/with-redis scripts/with-newest $(MAKE) --no-print-directory test-plain
	GOTOOLCHAIN=$(NEWEST_GO) $(PLAIN) go -C interop test -cpu 1 $(OVERLAP) .

test-failover:
	scripts/with-redis go test -count=1 -v -run Failover ./cluster -failover
	scripts/with-redis scripts/with-newest go test -count=1 -v -run Failover ./cluster -failover

floor:
	scripts/drop-in

test-386:
	GOARCH=386 $(PLAIN) scripts/with-redis go test -cpu 1 $(OVERLAP) $$(go list ./... | grep -v -e /cmd/ -e /examples/)

# An emulator is several times slower, so fewer tests run at once. To run a part: make test-windows ARGS='-v ./local'
EMULATED = go test -cpu 1 -p 2 -parallel 4 -timeout 30m $(or $(ARGS),./...)

test-windows:
	scripts/with-wine $(EMULATED)

test-arm64:
	scripts/with-redis scripts/with-qemu $(EMULATED)

lint:
	$(GOLANGCI_LINT) run ./...
	cd bench && $(GOLANGCI_LINT) run ./...
	cd interop && $(GOLANGCI_LINT) run ./...

# vet compiles the tests too.
cross:
	GOOS=windows go build ./... && GOOS=windows go vet ./...
	GOOS=darwin go build ./... && GOOS=darwin go vet ./...

api-check:
	scripts/api-check "$(BASE)"

soak:
	go test -race -count=1 -v -timeout 15m ./internal/test/soak -soak 4m

fuzz:
	go test -run '^$$' -fuzz FuzzParseRate -fuzztime 1m .
	go test -run '^$$' -fuzz FuzzParse -fuzztime 1m ./timetable
	go test -run '^$$' -fuzz FuzzFile -fuzztime 1m ./local
	go test -run '^$$' -fuzz FuzzParse -fuzztime 1m ./quota
	go test -run '^$$' -fuzz FuzzFile -fuzztime 1m ./quota
	go test -run '^$$' -fuzz FuzzRequest -fuzztime 1m ./cmd/throttle/internal/http1
	go test -run '^$$' -fuzz FuzzResponse -fuzztime 1m ./cmd/throttle/internal/http1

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
	scripts/with-newest sh -ec 'for p in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${p%/*} GOARCH=$${p#*/} go build -trimpath -ldflags=-s -o dist/$${p%/*}-$${p#*/}/ ./cmd/throttle; \
	done'
