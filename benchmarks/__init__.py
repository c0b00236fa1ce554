"""Speed, measured. Each benchmark times both sides of a comparison in one run; see docs/speed.md."""
