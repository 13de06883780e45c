"""HTTP itself: connections, bodies, access and errors. It knows nothing of models."""
