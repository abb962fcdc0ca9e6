"""What a run of the pipeline shows and keeps: its terminal, its index page, its records and its snapshots."""
