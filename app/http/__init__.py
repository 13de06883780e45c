"""HTTP itself: connections, bodies, access, and the status of each error."""
