"""What may be shown to people who may not see the cohort."""

MIN_CATEGORY = 5  # a category of fewer patients is named in no report or model file
MIN_PATIENTS = 10  # no leaf, cut, knot or mean in a model file rests on fewer
