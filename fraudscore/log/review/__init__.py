"""What analysts do with the log: work through the queue, label payments, and undo a label."""
