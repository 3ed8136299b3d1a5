"""Drawing values and laying them out in memory."""
