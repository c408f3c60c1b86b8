name: access-errors
input:
  paths: [logs/]
steps:
  - parse: combined
  - group-by: path
    agg: {requests: count(), errors: count_if(status >= 500)}
    window: 1m
    time: time
    lateness: 30s
  - where: errors > 0
outputs:
  - to: nats://127.0.0.1:4222/errors.minute
serve-nats: 127.0.0.1:4222
