"""Deletes, erases and renames what is stored."""
