"""A laboratory for chain of thought. Each script here is one stage; the folders hold what they share."""
