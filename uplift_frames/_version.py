"""The build reads the version from here, so a clone that is not installed knows it too."""

VERSION = "0.2.0"
