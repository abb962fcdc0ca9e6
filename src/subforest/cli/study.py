"""`python -m subforest.cli.study draw ...`, as the manual has it."""

from subforest.cli import main

if __name__ == "__main__":
    main()
