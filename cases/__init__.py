"""The cases that ship with the harness, installed as harness_cases."""
