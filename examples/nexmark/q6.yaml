# The average winning price of each seller's last ten auctions.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - join: ${NEXMARK:-data}/auction/
    as: a
    on: id = auction
    time: dateTime
    within: -1m..0s # no auction lasts longer
  - where: dateTime <= a.expires
  - group-by: auction, seller = a.seller
    agg: final = max(price), expires = max(a.expires)
  - top: 10
    by: -expires, auction
    per: seller
  - group-by: seller
    agg: average = round(avg(final), 2)
