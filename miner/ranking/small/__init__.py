"""Lists the best patterns of up to three items straight from rows, without building or keeping any lists."""
