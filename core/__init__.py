"""The few frozen types that every part of evreel shares. Needs only numpy."""

VERSION = "0.1.0"
