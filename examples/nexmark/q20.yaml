# Each bid with its auction, in one category.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - join: ${NEXMARK:-data}/auction/
    as: a
    on: id = auction
  - where: a.category == 10
  - select: >
      auction, bidder, price, channel, url, dateTime, extra,
      itemName = a.itemName, description = a.description, initialBid = a.initialBid, reserve = a.reserve,
      opened = a.dateTime, expires = a.expires, seller = a.seller, category = a.category, auctionExtra = a.extra
