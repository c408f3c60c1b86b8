name: orders-to-parquet
input:
  paths: [inbox/]
  types: {id: int, placed: time, qty: int}
steps:
  - lookup: products.csv
    on: sku
  - select:
      - id, placed, sku, product, qty
      - total = qty * price
      - day = format_time(placed, "%F")
      - category
outputs:
  - to: s3://${BUCKET:-lake}/orders/
    format: parquet
    partition-by: [day, category]
