"""The parts of a repair: what a vector is fitted to, the fit, the search, and the final comparison."""
