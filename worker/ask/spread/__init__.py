"""Sets that span all shards, for --spread and the totals of --keyed streams, and their one clock."""
