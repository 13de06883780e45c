"""The store: immutable artifacts, and one pointer that names the live one."""
