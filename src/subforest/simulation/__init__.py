"""The engine that runs every simulation study. docs/studies.md is its manual.

options       a study's entry in the config
design/       what a study is: scenarios, methods, measures, and the fingerprint of each cell
replicate     one replicate: draw it, predict, score
generators/, methods/, measures   what is built in
run/          the checks, the plan, and the jobs that fit the missing replicates
store         finished replicates on disk
results       from the store to a study's tables
performance   means, paired contrasts and Monte Carlo errors of those tables
"""
