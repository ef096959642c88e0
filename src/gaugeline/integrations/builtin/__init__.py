"""The connectors that come with Gaugeline. Each registers as a plug-in does."""
