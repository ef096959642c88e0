"""One area of the dashboard in each module, found by listing this package.

An area has a `router`, and may have `NAVIGATION`, a list of `areas.Entry`. If it is a package it may also hold
`templates/` (named `AREA/FILE.html`), `zh.po`, and a `style.css` and `script.js` that its own pages load.
"""
