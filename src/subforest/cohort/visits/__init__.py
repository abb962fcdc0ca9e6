"""Reading a cohort whose patients have visits, in any of the layouts that clinics export."""
