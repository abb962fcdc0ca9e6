"""The report of `subforest validate`, and the sections that `fit` shares with it."""
