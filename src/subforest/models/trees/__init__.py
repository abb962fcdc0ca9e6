"""The tree builder, and prediction from its trees. The forest and the ensemble both use them."""
