# The highest bid of every ten seconds.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - select: period = trunc_time(dateTime, "10s"), auction, price, bidder, dateTime, extra
  - top: 1
    by: -price, dateTime, auction, bidder
    per: period
  - drop: rank
