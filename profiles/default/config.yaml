# Snakemake applies this profile to every run.
rerun-incomplete: true
show-failed-logs: true
scheduler: greedy  # the default starts a solver each time that a job ends
