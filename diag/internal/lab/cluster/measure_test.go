//go:build lab && linux

package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// usage is what a process took.
type usage struct {
	wall, cpu time.Duration
	peakKiB   int
}

// measure runs a command. It polls for the peak of resident memory, since the
// one that wait4 reports includes this process's own at the time of the fork.
func measure(b *testing.B, cmd *exec.Cmd) (result, usage) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	started := time.Now()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for peak := 0; ; {
		select {
		case <-ended:
			state := cmd.ProcessState
			used := usage{time.Since(started), state.UserTime() + state.SystemTime(), peak}
			return result{state.ExitCode(), stdout.String(), stderr.String()}, used
		case <-time.After(10 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // it may just have ended
			if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
				if _, err := fmt.Sscan(rest, &peak); err != nil {
					b.Error(err)
				}
			}
		}
	}
}

var heapSizes = regexp.MustCompile(`\d+->\d+->(\d+) MB`)

// liveHeap returns the most MiB that survived a garbage collection, by the lines
// of GODEBUG=gctrace=1.
func liveHeap(stderr string) (most int) {
	for _, sizes := range heapSizes.FindAllStringSubmatch(stderr, -1) {
		live, _ := strconv.Atoi(sizes[1]) // it is all digits
		most = max(most, live)
	}
	return most
}

const auditLog = "audit.log"

// load is what the API server saw.
type load struct {
	// perSecond is the most requests that arrived within any one second.
	requests, perSecond, throttled int
}

// loadSince reads the audit log.
func loadSince(b *testing.B, start time.Time) (l load) {
	var arrivals []time.Time
	for line := range strings.Lines(readFile(b, filepath.Join(work, auditLog))) {
		var event struct {
			Stage                    string
			RequestReceivedTimestamp time.Time
			ResponseStatus           struct{ Code int }
		}
		if !strings.HasSuffix(line, "\n") { // the end of an exec is being logged
			break
		}
		err := json.Unmarshal([]byte(line), &event)
		switch {
		case err != nil:
			b.Fatal(err)
		case event.RequestReceivedTimestamp.Before(start):
		case event.Stage == "RequestReceived":
			arrivals = append(arrivals, event.RequestReceivedTimestamp)
		case event.ResponseStatus.Code == http.StatusTooManyRequests:
			l.throttled++
		}
	}
	slices.SortFunc(arrivals, time.Time.Compare)
	for i, arrival := range arrivals {
		end, _ := slices.BinarySearchFunc(arrivals, arrival.Add(time.Second), time.Time.Compare)
		l.perSecond = max(l.perSecond, end-i)
	}
	l.requests = len(arrivals)
	return l
}
