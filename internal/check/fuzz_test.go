package check_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func FuzzRun(f *testing.F) {
	seeds, err := filepath.Glob("testdata/rules/*.trips.yaml")
	if err != nil {
		f.Fatal(err)
	}
	for _, name := range append(seeds, "testdata/helm-output.yaml", "../../examples/curfew.yaml") {
		text, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	// Sums and products of these pass what a duration can hold.
	f.Add(ladder(12, func(int, int) (service, call string) {
		return "plain: true, rate: 1e9, workers: 1, goal: {latency: 1ns}, latency: {median: 1ns, p99: 100000d, slowShare: 1, slow: 100000d},",
			"times: 1e6, fanOut: 1e6, attemptTimeout: 100000d, retry: {attempts: 1e15, pause: 100000d}"
	}))
	f.Fuzz(func(t *testing.T, text string) {
		r, err := try(text)
		if err != nil {
			return
		}
		for _, f := range r.Findings {
			if f.At.Line == 0 || len(f.Path) == 0 || f.Message == "" || f.Arithmetic == "" || f.Fix == "" {
				t.Errorf("a finding lacks a part: %+v", f)
			}
		}
		// JSON has no way to write the others.
		for _, s := range r.Services {
			if sum := s.Load + s.Amplification + s.MissShare; math.IsNaN(sum) || math.IsInf(sum, 0) || min(s.Budget, s.Median, s.P99) < 0 {
				t.Errorf("%s: %s", s.Name, fmt.Sprint(s.Load, s.Amplification, s.MissShare, s.Budget, s.Median, s.P99))
			}
		}
		paths, _ := r.Paths(100)
		for _, path := range paths {
			if last := path[len(path)-1]; last.Budget < last.Service.Budget || last.Start < 0 {
				t.Errorf("a path to %s starts at %v with %v, below the tightest of %v", last.Service.Name, last.Start, last.Budget, last.Service.Budget)
			}
		}
	})
}
