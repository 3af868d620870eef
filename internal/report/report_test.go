package report

import (
	"math"
	"strings"
	"testing"
	"time"
)

const (
	ms = time.Millisecond

	// markup would leave an element or a title behind, wherever it was parsed.
	markup = `</script></title>"><img id=injected src=x onerror="document.title='injected'"><!--`
)

// hostilePage has markup in every string.
func hostilePage() Page {
	timeline := Timeline{Step: time.Second, Offered: []float64{9, 9, 9}, Load: []float64{9, 27, 9}, Goodput: []float64{9, 0, 9},
		P50: []float64{5, math.NaN(), 5}, P99: []float64{50, math.Inf(1), 50}}
	return Page{
		Title: markup, Summary: markup, Notes: []string{markup},
		Services: []Service{{Name: "shop", Entry: true}, {Name: markup, Detail: markup, Plain: true}, {Name: "db"}},
		Calls:    []Call{{From: "shop", To: markup, Detail: markup}, {From: "shop", To: "db"}, {From: "db", To: "shop"}},
		Findings: []Finding{
			{Severity: Error, Rule: markup, Place: markup, Path: []string{"shop", markup}, Message: markup, Arithmetic: markup, Fix: markup},
			{Severity: Waived, Path: []string{"shop", "db"}, Waiver: markup},
		},
		Paths: []Path{{Steps: []Step{{Service: "shop", Budget: time.Second}, {Service: markup, Start: 100 * ms, Budget: 900 * ms}}}},
		Studies: []Study{{Name: markup, About: markup, Experiments: []Experiment{{
			Name: markup, Services: []string{markup}, Note: markup, LoadOn: markup, FaultFrom: time.Second, FaultTo: 2 * time.Second,
			Figures: []Figure{{markup, markup, markup, markup, true}}, Without: timeline, With: timeline,
		}}}},
	}
}

func TestMarkupIsEscapedAndNothingIsFetched(t *testing.T) {
	var b strings.Builder
	if err := write(&b, hostilePage()); err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{"<img", "<link", "<script src", "url(", "ZgotmplZ"} {
		if strings.Contains(b.String(), unwanted) {
			t.Errorf("the page holds %q", unwanted)
		}
	}
}

func TestAFindingMarksItsLastHopUnlessItIsWaived(t *testing.T) {
	d := newView(hostilePage()).Data
	if want := (marks{Error, 1}); d.Services[0].marks != want || d.Calls[0].marks != want || d.Calls[1].marks != (marks{}) {
		t.Errorf("services %+v, calls %+v", d.Services, d.Calls)
	}
}

func TestAWaterfallShowsWhatAServiceHasNeedsAndIsSetTo(t *testing.T) {
	rows := newWaterfall(Path{Steps: []Step{
		{Service: "shop", Needs: 300 * ms},
		{Service: "db", Start: 200 * ms, Budget: 600 * ms, Timeout: 800 * ms, Needs: 700 * ms, Attempts: 2},
	}}).Rows
	for i, want := range []waterfallRow{
		{Service: "shop", Caption: "no limit · needs 300ms", Budget: bar{0, 100}, Needs: bar{0, 30}, Endless: true},
		{Service: "db", Caption: "has 600ms · set to 800ms · needs 700ms · 2 attempts", Budget: bar{20, 60}, Needs: bar{20, 70}, Excess: bar{80, 20}, Short: true},
	} {
		if rows[i] != want {
			t.Errorf("got  %+v\nwant %+v", rows[i], want)
		}
	}
}
