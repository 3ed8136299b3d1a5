"""How large a case file may be. Each limit is far above real use and is checked before the work it bounds."""

FILE_BYTES = 2**20
NESTING = 32
VALUES = 25_000  # in one file, with every alias written out; this many are read in half a second
EXPRESSION_CHARACTERS = 1000
EXPRESSION_DEPTH = 100
INTEGER_BITS = 1024  # of any number that an expression computes
SIZE = 2**63 - 1  # of one dimension
POINTS = 1_000_000  # of one run, before `exclude`
PROBLEMS = 200  # reported at once
