"""Cuts rigid things out of a fixed camera's keyframes, and moves them over the background.

Optical flow moves only what it can see move. A ball as bright as the sky makes hardly any events, and would
leave its colour behind. Known as one thing, all of it follows any part that shows.
"""
