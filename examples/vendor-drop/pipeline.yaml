name: vendor-drop
input:
  expect-every: 1d # without paths, these are the defaults of all inputs
inputs:
  acme:
    paths: [drop/acme/]
    after: move:archive/acme/
    types: {order_id: text, placed: time, qty: int, price: "decimal(10,2)"}
    steps:
      - select: vendor = "acme", id = order_id, placed, sku, qty, price
  berg:
    paths: [drop/berg/]
    after: move:archive/berg/
    decimal-mark: ","
    date-order: dmy
    timezone: Europe/Berlin
    types: {Nr: text, Datum: time, Artikel: text, Menge: int, Preis: "decimal(10,2)"}
    steps:
      - select: vendor = "berg", id = Nr, placed = Datum, sku = upper(Artikel), qty = Menge, price = Preis
  cato:
    paths: [drop/cato/]
    after: move:archive/cato/
    types: {ref: text, at: time, item.count: int, item.cents: int}
    steps:
      - select: vendor = "cato", id = ref, placed = at, sku = item.code, qty = item.count, price = item.cents * 0.01
steps:
  - lookup: products.csv
    on: sku
  - require: product != null
  - require: qty > 0
  - select: vendor, id, placed, product, qty, total = qty * price
outputs:
  - to: lake/orders
    format: delta
    key: [vendor, id]
state: state/
rejects: quarantine/
