"""The instruments. Each takes anything that continues a text, and measures it."""
