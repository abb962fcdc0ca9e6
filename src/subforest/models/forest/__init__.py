"""The forest. Only `estimator` and what it alone uses import pandas or scikit-learn."""
