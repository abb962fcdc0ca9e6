"""What any simulation study needs: chunks of replicates on disk, their summaries, and a record of the run."""
