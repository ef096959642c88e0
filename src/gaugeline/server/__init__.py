"""The web server: it assembles every feature's routes and pages."""
