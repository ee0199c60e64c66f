"""The pipeline that every `set` and `invoke` passes, and the records that it writes."""
