"""What all reports are made of: pages, tables, wording, and the sections about the cohort."""
