# Start this on any number of machines that have the inbox and the output at the same paths.
# The workers share the files, and the totals of each item are kept by one of them.
name: units
cluster: nats://127.0.0.1:4222
input:
  paths: [../../testdata/inbox]
steps:
  - where: status != "CANCELED"
  - group-by: item
    agg: orders = count(), units = sum(qty)
outputs:
  - to: units/
