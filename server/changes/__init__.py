"""The changes that an owner asks for: how each reaches the data folder, and is seen through."""
