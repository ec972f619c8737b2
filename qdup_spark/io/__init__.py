"""Reading users' tables and publishing outputs whole."""
