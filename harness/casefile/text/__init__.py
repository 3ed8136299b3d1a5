"""Files to YAML nodes that know their place, and errors that show it."""
