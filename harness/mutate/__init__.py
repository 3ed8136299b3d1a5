"""`harness mutate`: makes small faults in a kernel's source, and sees which of them its case notices."""
