services:
  hedged:
    goal: {latency: 100ms}
    calls: [{to: shard, fanOut: 100, hedge: {}}]
  partial:
    goal: {latency: 100ms}
    calls: [{to: shard, fanOut: 100, timeout: 50ms, fallback: true}]
  modest:
    goal: {latency: 100ms, share: 90%}
    calls: [{to: shard, fanOut: 10}]
  patient:
    goal: {latency: 1s}
    calls: [{to: shard, fanOut: 100}]
  shard:
    latency: {median: 5ms, slowShare: 1%, slow: 1s}
