# An ordinary pipeline that follows one of the workers' subjects.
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
