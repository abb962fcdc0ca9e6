"""Running a study. A `plan` deals the missing replicates to jobs, and each `job` hands them to a `pool`."""
