"""Rule-based processing of English and Chinese text: normalising, tokenising, and extracting what an answer says."""
