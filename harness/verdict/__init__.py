"""From measurements and criteria to rows. Nothing here runs a kernel."""
