"""Random-matrix hypothesis tests: is this structure in my data real, or is it noise?"""

__version__ = "0.1.0"
