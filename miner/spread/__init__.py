"""One exact result from shards that each hold some of the transactions, in rounds that each stand alone.

A pattern that earns a threshold in all earns its part of that in some shard, whatever the signs (Savasere,
Omiecinski and Navathe 1995; Cao and Wang 2004). So each shard counts the agreed candidates, and lists its
other patterns above a bar. The merged list is exact down to where one of those, or a pattern that no shard
listed, could still enter. The ones that could become candidates for the next round.
"""
