# Start this once for each subject. It is an ordinary pipeline, which may keep state.
name: totals
input:
  paths: ["nats://127.0.0.1:4222/orders.COMPLETE"]
  format: jsonl
steps:
  - group-by: item
    agg: orders = count(), units = sum(qty)
outputs:
  - to: "-"
    format: csv
