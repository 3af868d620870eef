package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/curfew-go/curfew/internal/proxy"
)

// profile runs the proxy in this process, on one thread, under the load of speed.
func (b *bench) profile(path string) error {
	runtime.GOMAXPROCS(1)
	defer runtime.KeepAlive(proxy.Ballast())
	backend, err := b.start(quickBackend, loadCore, "")
	if err != nil {
		return err
	}
	defer backend.stop()
	p, err := proxy.Start(b.ctx, proxy.Config{Listen: "127.0.0.1:0", Application: proxy.Target{URLs: []string{backend.url()}}}, proxy.Options{})
	if err != nil {
		return err
	}
	defer p.Shutdown(b.ctx, false)

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	requests, err := b.wrk("http://"+p.Addr(), 10*time.Second)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	fmt.Printf("%.0f requests, each with %.0f allocations of %.0f bytes in all\n",
		requests, float64(memory.Mallocs)/requests, float64(memory.TotalAlloc)/requests)
	return err
}
