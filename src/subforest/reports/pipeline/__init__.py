"""What a run of the pipeline shows: its terminal, and its index page."""
