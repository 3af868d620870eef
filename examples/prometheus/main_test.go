package main

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// scrapeDuringOutage returns the page that Prometheus would get.
func scrapeDuringOutage(t *testing.T) (page string) {
	synctest.Test(t, func(t *testing.T) {
		telemetry, metrics, err := newTelemetry()
		if err != nil {
			t.Fatal(err)
		}
		s := newSystem(telemetry)
		defer s.close()
		ctx, cancel := context.WithTimeout(t.Context(), 19*time.Second)
		defer cancel()
		s.drive(ctx, 20*time.Second)

		w := httptest.NewRecorder()
		metrics.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		page = w.Body.String()
	})
	return page
}

func TestMetricsShowAnOutageThatVisitorsDoNotSee(t *testing.T) {
	page := scrapeDuringOutage(t)
	for _, want := range []string{
		`curfew_breaker_state{curfew_dependency="stock",curfew_state="open"} 1`,
		`curfew_calls_total{curfew_dependency="stock",curfew_result="breaker-open"} [1-9]\d+`,
		`curfew_degraded_answers_total{curfew_degradation="stock",curfew_reason="breaker-open"} [1-9]\d+`,
		`curfew_requests_total{curfew_result="ok",curfew_route="",curfew_server="shop"} [1-9]\d+`,
		`curfew_requests_total{curfew_result="failed",curfew_route="",curfew_server="shop"} 0`,
		`curfew_request_time_left_seconds_bucket{curfew_route="",curfew_server="shop",le="1"} [1-9]\d+`,
	} {
		if !regexp.MustCompile("(?m)^" + want + "$").MatchString(page) {
			t.Errorf("no line matches %s", want)
		}
	}
}

func TestAlertsUseOnlyWhatIsExported(t *testing.T) {
	lines := strings.Split(scrapeDuringOutage(t), "\n")
	exported := func(metric, label string) bool {
		return slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, metric+"{") && strings.Contains(line, label) })
	}
	file, err := os.ReadFile("alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	// Each use of a metric has the form "by (job, label) (function(metric{label=~"a|b"}".
	use := regexp.MustCompile(`by \(job, (\w+)\) \((?:\w+\()?(\w+)(?:\{(\w+)=~?"([^"]+)"\})?`)
	for rule := range strings.SplitSeq(string(file), "- alert:") {
		for _, m := range use.FindAllStringSubmatch(rule, -1) {
			group, metric, label, values := m[1], m[2], m[3], m[4]
			if !exported(metric, group+"=") {
				t.Errorf("%s is not exported with the label %s", metric, group)
			}
			for value := range strings.SplitSeq(values, "|") {
				if label != "" && !exported(metric, label+`="`+value+`"`) {
					t.Errorf("%s is not exported with %s=%q", metric, label, value)
				}
			}
			rule = strings.ReplaceAll(strings.ReplaceAll(rule, m[0], ""), "$labels."+group, "")
		}
		if unchecked := regexp.MustCompile(`curfew_\w+`).FindString(rule); unchecked != "" {
			t.Errorf("%s is used in a form that this test cannot check", unchecked)
		}
	}
}

func TestPromtoolAcceptsTheFilesAndTheMetrics(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed; it comes with Prometheus")
	}
	page := scrapeDuringOutage(t)
	for _, args := range [][]string{{"check", "config", "prometheus.yml"}, {"test", "rules", "alerts_test.yml"}, {"check", "metrics"}} {
		cmd := exec.CommandContext(t.Context(), "promtool", args...)
		cmd.Stdin = strings.NewReader(page)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", cmd, err, out)
		}
	}
}
