"""The Open Inference Protocol (V2): bytes to tensors, tensors to columns, columns to payments."""
