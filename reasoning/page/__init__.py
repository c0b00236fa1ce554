"""The report: figures, findings and the article that holds them. It knows only the results' JSON."""
