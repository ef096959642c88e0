"""People label answers; their labels check each other and the judge."""
