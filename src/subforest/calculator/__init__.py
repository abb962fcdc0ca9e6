"""A page that gives one patient's risks from a model. It needs the extra `calculator`, which is Shiny."""

from subforest.calculator.server import calculator, serve

__all__ = ["calculator", "serve"]
