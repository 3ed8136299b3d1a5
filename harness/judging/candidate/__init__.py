"""What runs in a candidate's own process: loading it, calling it, and watching it for cheats."""
