services:
  page:
    goal: {latency: 100ms}
    calls:
      - to: shard
        fanOut: 100 # warning: 1 − (1 − 0.01)^100 = 63.4% > 1% allowed
  pair:
    goal: {latency: 100ms}
    calls:
      - {to: shard} # warning: 1 − (1 − 0.01) × (1 − 0.01) = 1.99%
      - {to: shard, parallel: true}
  shard:
    latency: {median: 5ms, slowShare: 1%, slow: 1s}
