# Start this on any number of machines that have the inbox at the same path.
# The workers parse and filter, and publish to a subject for each status.
name: orders
cluster: nats://127.0.0.1:4222
input:
  paths: [../../testdata/inbox]
steps:
  - where: status != "CANCELED"
  - select: id, status, item, qty
outputs:
  - to: nats://127.0.0.1:4222/orders.{status}
