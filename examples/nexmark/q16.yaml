# Channel statistics: the same for each channel.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - set: low = price < 10000, high = price >= 1000000, middle = not (low or high)
  - group-by: channel, day = format_time(dateTime, "%F")
    agg:
      - minute = format_time(max(dateTime), "%H%M")
      - bids = count(), lowBids = count_if(low), middleBids = count_if(middle), highBids = count_if(high)
      - bidders: count_distinct(bidder)
        lowBidders: 'count_distinct(low ? bidder : nil)'
        middleBidders: 'count_distinct(middle ? bidder : nil)'
        highBidders: 'count_distinct(high ? bidder : nil)'
      - auctions: count_distinct(auction)
        lowAuctions: 'count_distinct(low ? auction : nil)'
        middleAuctions: 'count_distinct(middle ? auction : nil)'
        highAuctions: 'count_distinct(high ? auction : nil)'
