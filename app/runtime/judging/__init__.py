"""Who decides on a payment: the live model alone, on a history, or beside a trial."""
