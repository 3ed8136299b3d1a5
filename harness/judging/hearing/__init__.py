"""How the referee takes one candidate through the exams, to its verdict."""
