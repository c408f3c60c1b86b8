# Auction statistics: the bids and prices of each auction and day.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - set: low = price < 10000, high = price >= 1000000, middle = not (low or high)
  - group-by: auction, day = format_time(dateTime, "%F")
    agg:
      - bids = count(), lowBids = count_if(low), middleBids = count_if(middle), highBids = count_if(high)
      - least = min(price), most = max(price), average = round(avg(price), 2), total = sum(price)
