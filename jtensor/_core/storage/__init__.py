"""Reading and writing a storage through strides, and sharing its memory."""
