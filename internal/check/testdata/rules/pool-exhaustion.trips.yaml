services:
  shop:
    rate: 100
    workers: 200
    calls:
      - {to: stock, timeout: 2s} # warning: 100/s × 2s = 200 waiting ≥ 200 workers
      - {to: prices, timeout: 1s, fanOut: 5}
  prices:
    workers: 100
    calls:
      - {to: stock, maxConcurrent: 100} # warning: 500/s × 1s = 500 waiting ≥ 100 workers
  stock: {}
