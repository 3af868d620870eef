# From the top of the repository: docker build -f deploy/Dockerfile -t curfew:local .

FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# Idempotency keys need /tmp for large bodies.
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /image/curfew ./cmd/curfew \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && install -d -m 1777 /image/tmp

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
ENTRYPOINT ["/curfew"]
