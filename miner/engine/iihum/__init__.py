"""The main engine: IIU-Lists, their search and the incremental refresh."""
