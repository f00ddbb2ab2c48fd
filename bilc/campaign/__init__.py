"""Many realisations of a run."""
