# Winning bids: the highest bid of each auction, and the earliest among equals.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - join: ${NEXMARK:-data}/auction/
    as: a
    on: id = auction
    time: dateTime
    within: -1m..0s # no auction lasts longer
  - where: dateTime <= a.expires
  - select: >
      id = auction, itemName = a.itemName, description = a.description, initialBid = a.initialBid,
      reserve = a.reserve, opened = a.dateTime, expires = a.expires, seller = a.seller, category = a.category,
      auctionExtra = a.extra, bidder, price, dateTime, extra
  - top: 1
    by: -price, dateTime, bidder
    per: id
  - drop: rank
