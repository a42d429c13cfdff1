"""Today's code against the installed release, through the wire and the command alone."""
