package report

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"testing"
	"time"
)

// driver holds the reports in frames, since their own policy lets no other
// script run in them. It uses them as a reader would, and prints what it saw.
const driver = `<!doctype html><meta charset="utf-8">
<iframe src="/hostile" width="1200"></iframe><iframe src="/large" width="1200"></iframe><pre></pre>
<script>
onload = () => {
  const all = (frame, selector) => [...frames[frame].document.querySelectorAll(selector)];
  const texts = (frame, selector) => all(frame, selector).map(e => e.textContent);
  const saw = {
    title: frames[0].document.title,
    injected: all(0, '#injected, img').length,
    tooltips: texts(0, '.node title').sort(),
    namesFit: all(0, '.node .name').every(e => e.getComputedTextLength() <= 150),
    edges: all(0, '.edge').length,
    charts: texts(0, '.chart figcaption'),
    brokenShapes: [0, 1].flatMap(frame => all(frame, 'svg')).filter(e => /NaN|Infinity|undefined/.test(e.outerHTML)).length,
    ofLarge: all(1, '.node').length,
  };
  all(0, '.node').find(e => e.textContent.startsWith('db')).dispatchEvent(new Event('click'));
  saw.aboutDB = texts(0, '#findings details:not([hidden]) .tag');
  const [search] = all(1, '#search');
  search.value = 's150';
  search.dispatchEvent(new Event('change'));
  saw.searched = texts(1, '.node .name').sort();
  document.querySelector('pre').textContent = JSON.stringify(saw);
};
</script>`

type sight struct {
	Title                                  string
	Injected, Edges, BrokenShapes, OfLarge int
	NamesFit                               bool
	Tooltips, Charts, AboutDB, Searched    []string
}

func TestThePageWorksInChromium(t *testing.T) {
	var large Page
	for i := range 200 {
		large.Services = append(large.Services, Service{Name: fmt.Sprint("s", i), Entry: i == 0})
		large.Calls = append(large.Calls, Call{From: fmt.Sprint("s", i), To: fmt.Sprint("s", i+1)})
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, driver) })
	mux.HandleFunc("/favicon.ico", http.NotFound)
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the page asked for %s", r.URL) })
	for path, page := range map[string]Page{"/hostile": hostilePage(), "/large": large} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			if err := write(w, page); err != nil {
				t.Error(err)
			}
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()

	var got sight
	dom := render(t, server.URL)
	printed := regexp.MustCompile(`<pre>(.*)</pre>`).FindStringSubmatch(dom)
	if printed == nil || json.Unmarshal([]byte(html.UnescapeString(printed[1])), &got) != nil {
		t.Fatalf("the driver did not finish:\n%s", dom)
	}
	want := sight{
		Title: markup + " · curfew", Edges: 3, OfLarge: 30, NamesFit: true,
		Tooltips: []string{markup + "\n" + markup, "db", "shop"},
		Charts:   []string{"Load on " + markup + ", calls a second", "Goodput, answers a second", "Latency of answers, ms"},
		AboutDB:  []string{"waived"},
		Searched: []string{"s149", "s150", "s151"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// render returns the document at url once its scripts have run.
func render(t *testing.T, url string) string {
	chromium, err := exec.LookPath("chromium")
	switch {
	case err != nil && os.Getenv("CI") == "true":
		t.Fatal(err)
	case err != nil:
		t.Skip("this test needs chromium on the PATH")
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--dump-dom", url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // as root it does not start otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, chromium, args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(dom)
}
