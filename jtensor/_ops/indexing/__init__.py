"""Reading and writing by index and by mask."""
