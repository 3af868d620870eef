# yaml-language-server: $schema=../../curfewconfig/curfew.schema.json

services:
  shop:
    routes: &routes
      /slow: {minTime: 400ms}
    proxy: {listen: "127.0.0.1:8080", to: "http://127.0.0.1:9000"}
    calls:
      - to: stock
        proxy: {listen: "127.0.0.1:7001", to: "http://127.0.0.1:8081"}

  stock:
    routes: *routes
    proxy: {listen: "127.0.0.1:8081", to: "http://127.0.0.1:9001"}
    calls:
      - to: warehouse
        proxy: {listen: "127.0.0.1:7002", to: "http://127.0.0.1:8082"}

  warehouse:
    routes: *routes
    proxy: {listen: "127.0.0.1:8082", to: "http://127.0.0.1:9002"}
