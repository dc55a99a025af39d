package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/redistest"
	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	userRate      = 100 * throttle.KB
	userProcesses = 3
)

// A usersReport is what one process has moved so far.
type usersReport struct {
	Bytes   []int64 // for each key
	At      time.Time
	Offline int64 // times that a key went offline
	Memory  float64
	CPU     float64
}

// keys measures a limit for each user, where every user is busy in every process.
func keys() {
	header("Busy keys in each of 3 processes", "Total", "Lowest key", "Highest key", "Keys that went offline",
		"Calls a second, each process", "Cores of Redis", "Cores of a process", "Memory for a key", "Append-only file")
	for _, c := range []struct {
		keys           int
		settle, window time.Duration
	}{{1000, 8 * time.Second, 10 * time.Second}, {10_000, 40 * time.Second, 20 * time.Second}} {
		f := withServer(func(server *redistest.Server, client *redis.Client) []float64 {
			return manyKeys(server, client, c.keys, c.settle, c.window)
		}, "--appendonly", "yes", "--auto-aof-rewrite-percentage", "0")
		fmt.Printf("| %d | %.1f%% | %.1f%% | %.1f%% | %.0f | %.0f | %.2f | %.2f | %.1f kB | %.0f B a call |\n",
			c.keys, f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8])
	}
}

func manyKeys(server *redistest.Server, client *redis.Client, keys int, settle, window time.Duration) []float64 {
	var conns []net.Conn
	for range userProcesses {
		c, wait := peer("users", server.Addr, strconv.Itoa(keys))
		defer wait()
		conns = append(conns, c)
	}
	time.Sleep(settle)
	before, start := askUsers(conns, 'b'), serverLoad(client)
	logged := -appendOnlySize(client)
	time.Sleep(window)
	after, end := askUsers(conns, 'b'), serverLoad(client)
	logged += appendOnlySize(client)

	percents := make([]float64, keys)
	var total, offline, cores float64
	for p, a := range after {
		took := a.At.Sub(before[p].At).Seconds()
		for key, n := range a.Bytes {
			percent := float64(n-before[p].Bytes[key]) / took / userRate * 100
			percents[key], total = percents[key]+percent, total+percent
		}
		offline, cores = offline+float64(a.Offline), cores+(a.CPU-before[p].CPU)/took
	}
	took, calls := end.at.Sub(start.at).Seconds(), end.calls-start.calls
	return []float64{
		total / float64(keys), slices.Min(percents), slices.Max(percents), offline, calls / took / userProcesses,
		(end.cpu - start.cpu) / took, cores / userProcesses, askUsers(conns[:1], 'm')[0].Memory / float64(keys) / 1000, logged / calls,
	}
}

func appendOnlySize(client *redis.Client) (size float64) {
	dir := testkit.Must(client.ConfigGet(context.Background(), "dir").Result())["dir"]
	testkit.OK(filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil {
			size += float64(info.Size())
		}
		return err
	}))
	return size
}

// askUsers gets a report from each process. The question 'm' adds its memory, which takes a collection.
func askUsers(conns []net.Conn, question byte) []usersReport {
	for _, c := range conns {
		testkit.Must(c.Write([]byte{question}))
	}
	reports := make([]usersReport, len(conns))
	for i, c := range conns {
		testkit.OK(json.NewDecoder(c).Decode(&reports[i]))
	}
	return reports
}

// users is one process with a busy stream for each key.
func users(args []string) {
	redis.SetLogger(redistest.NoLog{})
	parent, client := testkit.Must(net.Dial("tcp", args[0])), redis.NewClient(&redis.Options{Addr: args[1]})
	var offline atomic.Int64
	limits := fair.NewKeyed(func(user int) (throttle.Limiter, error) {
		return cluster.New(client, fmt.Sprint("user:", user), userRate, cluster.WithReport(func(s cluster.Status) {
			if s.Offline {
				offline.Add(1)
			}
		}))
	})
	tallies, base := make([]tally, testkit.Must(strconv.Atoi(args[2]))), memoryInUse()
	for user := range tallies {
		keepWriting(context.Background(), &tallies[user], limits.Get(user))
	}
	for question := make([]byte, 1); ; {
		if _, err := parent.Read(question); err != nil {
			return
		}
		r := usersReport{Bytes: make([]int64, len(tallies)), At: time.Now(), Offline: offline.Load(), CPU: cpuTime()}
		for user := range tallies {
			r.Bytes[user] = tallies[user].bytes.Load()
		}
		if question[0] == 'm' {
			r.Memory = memoryInUse() - base
		}
		testkit.OK(json.NewEncoder(parent).Encode(r))
	}
}
