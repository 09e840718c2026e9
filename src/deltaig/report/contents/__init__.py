"""What the outputs say, as finished text and tables. Each output only lays it out."""
