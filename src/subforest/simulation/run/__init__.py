"""Running a study. A `plan` divides missing replicates among jobs, and each `job` hands them to a `pool`."""
