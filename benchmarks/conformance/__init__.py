"""Small generated programs, run on each CPU stand-in and compared with what an H100 answered."""
