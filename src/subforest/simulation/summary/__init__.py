"""From finished replicates to the tables of a study."""
