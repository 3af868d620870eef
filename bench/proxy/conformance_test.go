package main

import (
	"context"
	"encoding/xml"
	"flag"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/curfew-go/curfew/internal/proxy"
)

var h2spec = flag.String("h2spec", "", "the `path` of h2spec, to compare the proxy with a bare server")

const anyPort = "127.0.0.1:0"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startProxy(t *testing.T, c proxy.Config) *proxy.Proxy {
	p, err := proxy.Start(t.Context(), c, proxy.Options{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { p.Shutdown(t.Context(), false) })
	return p
}

func to(addr string) proxy.Target { return proxy.Target{URLs: []string{"http://" + addr}} }

// The cases are those of grpc-go that need no outside service. One that fails
// ends the process.
func TestGRPCInterop(t *testing.T) {
	l, err := net.Listen("tcp", anyPort)
	check(t, err)
	server := grpc.NewServer()
	testpb.RegisterTestServiceServer(server, interop.NewTestServer())
	go server.Serve(l) //nolint:errcheck // It ends with Stop.
	defer server.Stop()
	inbound := startProxy(t, proxy.Config{Listen: anyPort, Application: to(l.Addr().String())}).Addr()
	outbound := startProxy(t, proxy.Config{Dependencies: []proxy.Dependency{{Name: "test", Listen: anyPort, Target: to(inbound)}}}).CallAddr("test")

	for route, addr := range map[string]string{"inbound": inbound, "outbound and inbound": outbound} {
		conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
		check(t, err)
		defer conn.Close()
		for name, run := range map[string]func(context.Context, testpb.TestServiceClient, ...grpc.CallOption){
			"empty_unary":                 interop.DoEmptyUnaryCall,
			"large_unary":                 interop.DoLargeUnaryCall,
			"client_streaming":            interop.DoClientStreaming,
			"server_streaming":            interop.DoServerStreaming,
			"ping_pong":                   interop.DoPingPong,
			"empty_stream":                interop.DoEmptyStream,
			"timeout_on_sleeping_server":  interop.DoTimeoutOnSleepingServer,
			"cancel_after_begin":          interop.DoCancelAfterBegin,
			"cancel_after_first_response": interop.DoCancelAfterFirstResponse,
			"custom_metadata":             interop.DoCustomMetadata,
			"status_code_and_message":     interop.DoStatusCodeAndMessage,
			"special_status_message":      interop.DoSpecialStatusMessage,
			"unimplemented_method": func(ctx context.Context, _ testpb.TestServiceClient, _ ...grpc.CallOption) {
				interop.DoUnimplementedMethod(ctx, conn)
			},
			"unimplemented_service": func(ctx context.Context, _ testpb.TestServiceClient, _ ...grpc.CallOption) {
				interop.DoUnimplementedService(ctx, testpb.NewUnimplementedServiceClient(conn))
			},
		} {
			t.Run(route+"/"+name, func(t *testing.T) { run(t.Context(), testpb.NewTestServiceClient(conn)) })
		}
	}
}

func TestH2Spec(t *testing.T) {
	if *h2spec == "" {
		t.Skip("run it with -h2spec PATH")
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "in stock\n")
	}))
	server.Config.ErrorLog, server.Config.Protocols = log.New(io.Discard, "", 0), new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()

	direct := server.Listener.Addr().String()
	known := failuresOf(t, "a bare server", direct)
	for name := range failuresOf(t, "the proxy", startProxy(t, proxy.Config{Listen: anyPort, Application: to(direct)}).Addr()) {
		if !known[name] {
			t.Errorf("only the proxy fails %s", name)
		}
	}
}

func failuresOf(t *testing.T, who, addr string) map[string]bool {
	host, port, _ := net.SplitHostPort(addr)
	file := filepath.Join(t.TempDir(), "report.xml")
	out, _ := exec.CommandContext(t.Context(), *h2spec, "-h", host, "-p", port, "-j", file).CombinedOutput() // any failure gives status 1
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatalf("h2spec wrote no report: %v\n%s", err, out)
	}
	var report struct {
		Cases []struct {
			Section string    `xml:"package,attr"`
			Name    string    `xml:"classname,attr"`
			Failure *struct{} `xml:"failure"`
			Error   *struct{} `xml:"error"`
		} `xml:"testsuite>testcase"`
	}
	check(t, xml.Unmarshal(text, &report))
	failures := map[string]bool{}
	for _, c := range report.Cases {
		if c.Failure != nil || c.Error != nil {
			failures[c.Section+": "+c.Name] = true
			t.Logf("%s fails %s: %s", who, c.Section, c.Name)
		}
	}
	t.Logf("%s fails %d of %d", who, len(failures), len(report.Cases))
	if len(report.Cases) == 0 {
		t.Fatalf("h2spec ran nothing:\n%s", out)
	}
	return failures
}
