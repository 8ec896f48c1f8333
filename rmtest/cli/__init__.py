"""The ``rmtest`` command."""

from rmtest.cli.run import main

__all__ = ["main"]
