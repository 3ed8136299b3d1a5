"""Cases read from YAML or from Python data, and written back as YAML. No torch."""
