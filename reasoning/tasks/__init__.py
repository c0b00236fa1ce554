"""Text only, no torch: the sums, the ways to write them, their splits and their tampering."""
