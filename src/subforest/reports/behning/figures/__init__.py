"""The figures of the simulation study. They read gathered tables only."""
