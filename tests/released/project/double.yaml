description: An op file that sets `std`
reference: released_code.py:double
inputs:
  x: {shape: [rows, n], std: 3}
