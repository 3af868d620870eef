// Relay is the smallest protected service: it passes on another's answer.
package main

import (
	"io"
	"log"
	"net/http"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

func relay(url string) http.Handler {
	client := curfewhttp.NewClient(curfew.Policy{}) // calls out

	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		req, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, url, nil)
		resp, err := client.Do(req)
		if err != nil {
			curfewhttp.WriteError(w, r, err)
			return
		}
		defer resp.Body.Close()
		w.WriteHeader(resp.StatusCode)
		if _, err := io.Copy(w, resp.Body); err != nil {
			panic(http.ErrAbortHandler) // a cut answer must not pass for a whole one
		}
	})
	return curfewhttp.Handler(mux, curfew.Admission{}) // calls in
}

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", relay("http://127.0.0.1:9000/")))
}
