package main

import "fmt"

// A contender says how to start a proxy. In its command and its file, LISTEN,
// BACKEND, DIR and FILE are filled in.
type contender struct {
	name    string
	command []string
	file    string
}

var (
	bare   = contender{name: "bare ReverseProxy", command: []string{"DIR/bare", "LISTEN", "BACKEND"}}
	curfew = contender{name: "curfew", command: []string{"DIR/curfew", "proxy", "--listen", "LISTEN", "--to", "http://BACKEND"}}

	curfewWithMetrics = contender{name: "curfew --admin", command: append(curfew.command, "--admin", "127.0.0.1:0")}
)

func nginxWith(name, server string) contender {
	return contender{name: name, command: []string{"nginx", "-p", "DIR", "-e", "/dev/null", "-c", "FILE"}, file: `
		daemon off; master_process off; pid FILE.pid; error_log /dev/null; worker_rlimit_nofile 10000;
		events { worker_connections 8192; }
		http {
			access_log off; keepalive_requests 1000000;
			client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
			` + server + `
		}`}
}

// nginx keeps its connections to the backend, as the others do unasked.
func nginx(name, limit string) contender {
	return nginxWith(name, fmt.Sprintf(`
		upstream backend { server BACKEND %s; keepalive 128; keepalive_requests 1000000; }
		server {
			listen LISTEN;
			location / {
				proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection "";
				proxy_set_header X-Forwarded-For $remote_addr;
			}
		}`, limit))
}

// quickBackend answers at once, so that the proxy is the bottleneck.
var quickBackend = nginxWith("backend", `server { listen LISTEN; return 200 "in stock\n"; }`)

func haproxy(name, limit, queue string) contender {
	return contender{name: name, command: []string{"haproxy", "-db", "-f", "FILE"}, file: fmt.Sprintf(`
		global
			nbthread 1
			maxconn 4096
		listen shop
			mode http
			option forwardfor
			timeout connect 5s
			timeout client 50s
			timeout server 50s
			%s
			bind LISTEN
			server backend BACKEND %s
`, queue, limit)}
}

func traefikAt(path string) contender {
	return contender{name: "Traefik", command: []string{
		path, "--entrypoints.web.address=LISTEN", "--providers.file.filename=FILE",
		"--global.checknewversion=false", "--global.sendanonymoususage=false",
	}, file: `
http:
  routers: {shop: {rule: "PathPrefix(\"/\")", service: shop}}
  services: {shop: {loadBalancer: {servers: [{url: "http://BACKEND"}]}}}
`}
}
