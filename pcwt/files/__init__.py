"""Reading and writing shapes, symbol files and recordings."""
