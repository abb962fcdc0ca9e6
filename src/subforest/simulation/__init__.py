"""The engine that runs every simulation study. docs/studies.md is its manual.

study       what a study is: scenarios, methods, measures, and the fingerprint of each cell
plan        which replicates are missing, and how they are shared among jobs
checks      what is refused before any job
fitting     one job: it hands replicates to a `pool` of processes, and saves `chunks`
replicate   one replicate: draw it, predict, score
gather      from chunks to one long table, which `performance` summarises
"""
