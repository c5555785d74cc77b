"""The FUUP tree of JeyaKumar, Dhanabalachandran and JeyaKumar, mined by UP-Growth."""
