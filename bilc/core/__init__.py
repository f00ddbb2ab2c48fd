"""The physics and the records that all stages share."""
