# The average winning price in each category.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - join: ${NEXMARK:-data}/auction/
    as: a
    on: id = auction
    time: dateTime
    within: -1m..0s # no auction lasts longer
  - where: dateTime <= a.expires
  - group-by: auction, category = a.category
    agg: final = max(price)
  - group-by: category
    agg: average = round(avg(final), 2)
