// Bare is httputil.ReverseProxy with no protection, given the two settings that
// it needs to be fast: a pool of buffers, and enough idle connections.
//
//	bare LISTEN BACKEND
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

type buffers struct{ sync.Pool }

func (b *buffers) Get() []byte    { return b.Pool.Get().(*[32 << 10]byte)[:] }
func (b *buffers) Put(buf []byte) { b.Pool.Put((*[32 << 10]byte)(buf)) }

func main() {
	backend := &url.URL{Scheme: "http", Host: os.Args[2]}
	log.Fatal(http.ListenAndServe(os.Args[1], &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(backend)
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
	}))
}
