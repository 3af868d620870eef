services:
  shop:
    rate: 100
    workers: 201
    calls:
      - {to: stock, timeout: 2s}
      - {to: prices, timeout: 1s, fanOut: 5}
  prices:
    workers: 100
    calls:
      - {to: stock, maxConcurrent: 99}
  stock: {}
