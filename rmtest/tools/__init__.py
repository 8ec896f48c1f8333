"""Input checks and table rendering, shared by every other layer."""
