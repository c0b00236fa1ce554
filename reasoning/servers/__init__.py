"""Things that continue a text, and the programs that serve a model."""
