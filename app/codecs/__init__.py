"""Bytes to payments, and answers to bytes. Nothing here knows of sockets or of ASGI."""
