"""Reports as files, and the templates, styles and translations that pages are made of."""
