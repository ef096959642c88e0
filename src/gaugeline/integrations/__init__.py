"""Other systems: cases from them, results and notices to them."""
