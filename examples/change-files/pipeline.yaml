name: change-files
input:
  paths: [changes/]
  types: {after.price: "decimal(10,2)", after.stock: int, source.lsn: int}
steps:
  - select:
      - id = after.id ?? before.id
      - name = after.name, price = after.price, stock = after.stock
      - lsn = source.lsn, op
outputs:
  - to: lake/products
    format: delta
    key: [id]
    order-by: lsn
    delete-when: op == "d"
